"""How long commands keep their user waiting: help, refusals, the start of `check`, and the bundled import.

    python benchmarks/commands.py [--against CHECKOUT] [--repeat N]

Each figure is the median wall time of N runs, with bytecode compiled as an install would have it. With
`--against`, the other checkout's code is run in turns with this one's, on the same interpreter and packages.
No torch is needed, and nothing is downloaded.
"""

import argparse
import compileall
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from compilewatch.main import COMMANDS

_ROOT = Path(__file__).resolve().parents[1]
_PACKAGES = ("cli", "common", "server", "worker")
_PYTHON = f"--python {sys.executable}"
_REFUSED = {
    "an unknown command": "chek",
    "an unknown option": "check repro.py --pyton python",
    "a bad value": "sweep --torch soon",
    "a missing argument": "bisect repro.py",
    "neither --torch nor --python": "check repro.py",
    "check of a missing file": f"check gone.py {_PYTHON}",
    "explain of a missing file": f"explain gone.py {_PYTHON}",
    "try of a missing patch": f"try gone.diff {_PYTHON}",
    "import of a missing file": "import gone.jsonl",
}
_STOPPED_TORCH = "import time; raise KeyError(f'imported at {time.time()}')"


def seconds(checkout: Path, line: str, folder: Path, is_refused: bool) -> float:
    """Time a command line on an empty data folder, until it ends or `_STOPPED_TORCH` is imported."""
    shutil.rmtree(folder / "data", ignore_errors=True)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("COMPILEWATCH_")}
    variables |= {
        "PYTHONPATH": os.pathsep.join(map(str, [folder / "site", *(checkout / each for each in _PACKAGES)])),
        "COMPILEWATCH_DATA": str(folder / "data"),
        "COMPILEWATCH_CHANNEL": json.dumps([{"name": "none", "index": str(folder / "site")}]),
        "COMPILEWATCH_GITHUB__API_URL": "http://127.0.0.1:1",
    }
    command = [sys.executable, "-m", "compilewatch", *line.split()]
    start = time.time()
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=False)
    end = time.time()
    if bool(done.returncode) != is_refused or "Traceback" in done.stderr:
        sys.exit(f"`{line}` exited with {done.returncode} in {checkout}:\n{done.stderr}")
    imported = re.search(r"imported at ([\d.]+)", done.stdout)
    return (float(imported[1]) if imported else end) - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--against", type=Path, help="another checkout to compare with")
    parser.add_argument("--repeat", type=int, default=3)
    given = parser.parse_args()
    checkouts = [_ROOT, *([given.against.resolve()] if given.against else [])]
    for checkout in checkouts:
        for package in _PACKAGES:
            compileall.compile_dir(checkout / package, quiet=2)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "repro.py").write_text("import torch\n")
        (folder / "site" / "torch").mkdir(parents=True)
        (folder / "site" / "torch" / "__init__.py").write_text(_STOPPED_TORCH)

        def medians(line: str, is_refused: bool = False) -> list[float]:
            turns = [
                [seconds(each, line, folder, is_refused) for each in checkouts] for _ in range(given.repeat)
            ]
            return [median(times) for times in zip(*turns, strict=True)]

        def show(what: str, times: list[float]) -> None:
            other = f"{times[1]:9.2f} s{times[1] / times[0]:8.1f}x" if given.against else ""
            print(f"{what:<44}{times[0]:7.2f} s{other}", flush=True)

        print(f"{'':<44}{'here':>9}" + f"{'other':>11}{'ratio':>9}" * bool(given.against))
        show("--help", medians("--help"))
        helps = [medians(f"{command} --help") for command in COMMANDS]
        show("COMMAND --help, the slowest", [max(times) for times in zip(*helps, strict=True)])
        for what, line in _REFUSED.items():
            show(f"refusing {what}", medians(line, is_refused=True))
        show("check, until torch is imported", medians(f"check repro.py {_PYTHON}", is_refused=True))
        show("import --bundled", medians("import --bundled"))


if __name__ == "__main__":
    main()
