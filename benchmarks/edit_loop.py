"""The edit loop: a repeated `check` of one script beside plain Python, and `try` beside `check`."""

import difflib
import json
import sys
from dataclasses import replace
from pathlib import Path
from statistics import median

from judging_rig import Rig, parser, require_same_verdicts, rigged

from compilewatch_worker.builds.existing import packages_folder

_ROUNDS = 5
_SCRIPT = """import torch
def f(x):
    return (x.sinh() + 1).sum(0)
x = torch.linspace(-1, 1, 16 * 33).view(16, 33)
torch.testing.assert_close(torch.compile(f)(x), f(x))
"""
_PATCHED = "torch/_inductor/lowering.py"


def one_script(rig: Rig) -> None:
    """Time both ways in turns, once each has filled its caches."""
    script = rig.folder / "repro.py"
    script.write_text(_SCRIPT)
    rig = replace(rig, scripts=[script])
    rounds = [(rig.check()[0], rig.plain()) for _ in range(1 + _ROUNDS)]
    ours, plain = map(median, zip(*rounds[1:], strict=True))
    print(f"one script: check {ours:.1f} s, python {plain:.1f} s, ratio {ours / plain:.2f}", flush=True)


def patch_file(rig: Rig) -> Path:
    """Write a patch that adds a comment to Inductor."""
    old = (packages_folder(rig.python, {}) / _PATCHED).read_text().splitlines(True)
    lines = difflib.unified_diff(old, [*old, "# Patched.\n"], f"a/{_PATCHED}", f"b/{_PATCHED}")
    (rig.folder / "a.patch").write_text("".join(lines))
    return rig.folder / "a.patch"


def trying(rig: Rig) -> None:
    """Time `try` and `check` on bugs that have been checked before, as in a developer's second round."""
    (first, before), (again, after) = rig.check(), rig.check()
    require_same_verdicts(before, after)
    tried, output = rig.run("try", patch_file(rig), *(f"--bug={script}" for script in rig.scripts))
    answer = json.loads(output)
    if answer["unchanged"] + answer["not_run"] != len(rig.scripts):
        sys.exit(f"a comment has changed verdicts: {answer['details']}")
    print(f"{len(rig.scripts)} bugs: first check {first:.1f} s, check again {again:.1f} s, try {tried:.1f} s")
    print(f"try over check: {tried / again:.2f}, or {tried / first:.2f} over the first")
    print(f"try: {tried * rig.jobs / 60:.1f} core-minutes, compile work {answer['compile_work']}")


def main() -> None:
    with rigged(parser(__doc__, every=1).parse_args()) as rig:
        one_script(rig)
        trying(rig)


if __name__ == "__main__":
    main()
