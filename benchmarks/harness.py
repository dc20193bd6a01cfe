"""Verdicts per core-hour: `compilewatch check` beside running each script with plain Python.

The following nightly is a copy of the environment, at another path and with one Python file changed. Every
other way starts from empty caches.
"""

import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from judging_rig import Rig, parser, require_same_verdicts, rigged


def following_nightly(rig: Rig, folder: Path) -> Rig:
    """Copy the rig's environment into a folder on the same disk, and change a file of its torch."""
    shutil.copytree(rig.python.parents[1], folder / "venv", symlinks=True, copy_function=os.link)
    edited = next(folder.glob("venv/lib/*/site-packages/torch/_dynamo/utils.py"))
    text = edited.read_text()
    edited.unlink()
    edited.write_text(f"{text}\n# Another night.\n")
    return replace(rig, python=folder / "venv/bin/python")


def main() -> None:
    arguments = parser(__doc__, every=1)
    arguments.add_argument("--empty-cache", action="store_true", help="Also run Python with no shared cache.")
    options = arguments.parse_args()
    with rigged(options) as rig, tempfile.TemporaryDirectory(dir=rig.python.parents[2]) as beside:
        taken = {}
        taken["check, on a first build"], first = rig.check()
        taken["check --timings, on the next"], second = following_nightly(rig, Path(beside)).check(
            "--timings"
        )
        require_same_verdicts(first, second)
        shared = taken["python, with one shared cache"] = rig.plain()
        if options.empty_cache:
            taken["python, with an empty cache each"] = rig.plain(shares_cache=False)
    print(f"{len(rig.scripts)} scripts, {rig.jobs} at a time")
    for name, seconds in taken.items():
        rate = len(rig.scripts) * 3600 / seconds / rig.jobs
        print(f"{name:<34}{seconds:7.1f} s {rate:6.0f} verdicts per core-hour {shared / seconds:5.1f}x")


if __name__ == "__main__":
    main()
