"""How far load moves compile work: the same bugs, quiet and beside busy processes."""

import contextlib
import sys
from statistics import median

from judging_rig import parser, require_same_verdicts, rigged

from compilewatch_worker.system.processes import tethered

_BUSY = 8


def main() -> None:
    with rigged(parser(__doc__, every=8).parse_args()) as rig, contextlib.ExitStack() as busy:
        quiet_seconds, quiet = rig.check("--timings")
        for _ in range(_BUSY):
            busy.enter_context(tethered([sys.executable, "-c", "while True: pass"]))
        loaded_seconds, loaded = rig.check("--timings")
    require_same_verdicts(quiet, loaded)
    counts = {bug: [rows[bug]["timings"]["compile_work"] for rows in (quiet, loaded)] for bug in quiet}
    gaps = {bug: abs(pair[1] / pair[0] - 1) for bug, pair in counts.items() if all(pair)}
    worst = max(gaps, key=gaps.__getitem__)
    print(f"quiet, building kernels: {quiet_seconds:.0f} s; loaded, reusing them: {loaded_seconds:.0f} s")
    print(
        f"{len(gaps)} of {len(counts)} bugs have a count; {sum(not gap for gap in gaps.values())} are equal"
    )
    print(f"difference: {median(gaps.values()):.3%} in the median, {gaps[worst]:.3%} at most ({worst})")


if __name__ == "__main__":
    main()
