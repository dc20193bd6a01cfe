"""The time and size of `publish`: for the bundled history, and for generated years of nightlies.

    python benchmarks/publishing.py FOLDER [bundled | BUGSxNIGHTS ...]

FOLDER keeps the generated data for the next run, and may be that of the dashboard's benchmark. Each time is
also given over that of `export`, which reads every run once.
"""

import argparse
import shutil
import subprocess
import time
from pathlib import Path

from dashboard import HERE, installation, running

from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.settings import Settings, load_settings


def seconds(settings: Settings, *arguments: object) -> float:
    started = time.perf_counter()
    with running(HERE, settings, "-m", "compilewatch", *arguments) as process:
        assert process.wait() == 0
    return time.perf_counter() - started


def megabytes(folder: Path, *options: str) -> float:
    return int(subprocess.check_output(["du", "-sB1", *options, folder]).split()[0]) / 1e6


def measure(title: str, settings: Settings, folder: Path) -> None:
    site = folder / "site"
    shutil.rmtree(site, ignore_errors=True)
    exporting = seconds(settings, "export", folder / "export.jsonl.gz")
    publishing = seconds(settings, "publish", site, "--url", "https://tracker.invalid/watch")
    print(f"{title}: {publishing:.0f} s, {publishing / exporting:.1f} times `export`")
    print(f"  {megabytes(site):.0f} MB on disk, for {megabytes(site, '--apparent-size'):.0f} MB of content")
    print(
        "  "
        + ", ".join(
            f"{path.name} {size:.0f}" for path in sorted(site.iterdir()) if (size := megabytes(path)) > 1
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sizes", nargs="*", default=["bundled", "1000x365", "2000x730"])
    options = parser.parse_args()
    folder = options.folder.resolve()
    for size in options.sizes:
        if size == "bundled":
            settings = load_settings(data=folder / "bundled", catalog=[BUNDLED_CATALOG], channel=[])
            settings.data.mkdir(parents=True, exist_ok=True)
            seconds(settings, "import", "--bundled")
        else:
            settings = installation(folder, None, *map(int, size.split("x")))
        measure(size, settings, folder)


if __name__ == "__main__":
    main()
