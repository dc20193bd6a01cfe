"""Keeps the wheels that this worker installs, since the nightly index drops them after two months.

An entry is a folder with one torch wheel, the Triton that it pins, and their hashes. It is filled under
another name and then renamed, so it is whole or absent. The store's lock lets one process in at a time.
The HTTP libraries are imported only for a download, since every command that judges loads this module.
"""

import contextlib
import hashlib
import json
import os
import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from http import HTTPStatus
from pathlib import Path

from packaging.metadata import parse_email
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from compilewatch_common.targets import BuildSpec, Wheel
from compilewatch_worker.builds.interpreters import Choice, wheel_for

_HASHES = "sha256.json"
_TRITONS = {"triton", "pytorch-triton"}
_TIMEOUT = 60
_WEB = ("http://", "https://")


class _NotKept(Exception):
    """A wheel could not be archived. The message has no address, since those may hold passwords."""


class Archive:
    def __init__(self, root: Path, budget: int) -> None:
        self._root, self._budget = root, budget
        self._partial = root / "partial"

    def holds(self, build: BuildSpec, choice: Choice) -> bool:
        return bool(self._budget) and self._entry(build, choice.wheel).exists()

    @contextlib.contextmanager
    def wheels(self, build: BuildSpec, choice: Choice, say: Callable[[str], None]) -> Iterator[list[Path]]:
        """Yield the wheels to install from, downloading them if need be, or none if they cannot be kept."""
        if not (self._budget and choice.wheel.url.startswith(_WEB)) or "/" in choice.wheel.filename:
            yield []
            return
        entry = self._entry(build, choice.wheel)
        try:
            if not _is_intact(entry, choice.wheel):
                self._fill(entry, build, choice)
        except (_NotKept, OSError, ValueError, zipfile.BadZipFile) as error:
            cause = error if isinstance(error, _NotKept) else type(error).__name__
            say(f"torch {build.version} is not archived: {cause}")
        finally:
            shutil.rmtree(self._partial, ignore_errors=True)
        try:
            yield sorted(entry.glob("*.whl"))
        finally:
            self._trim()

    def discard(self, build: BuildSpec, choice: Choice) -> None:
        shutil.rmtree(self._entry(build, choice.wheel), ignore_errors=True)

    def used_bytes(self) -> int:
        """Measure the archive. A Triton that several entries share counts once."""
        return sum({s.st_ino: s.st_size for s in map(Path.stat, self._root.glob("*/*/*.whl"))}.values())

    def _entry(self, build: BuildSpec, wheel: Wheel) -> Path:
        # Indexes may offer different files under one name.
        return self._root / hashlib.sha256(build.index.encode()).hexdigest()[:12] / Path(wheel.filename).stem

    def _fill(self, entry: Path, build: BuildSpec, choice: Choice) -> None:
        for folder in (entry, self._partial):
            shutil.rmtree(folder, ignore_errors=True)
        self._partial.mkdir(parents=True)
        torch = self._download(choice.wheel)
        if triton := _pinned_triton(torch, build.index, choice.minor):
            twins = entry.parent.glob(f"*/{Path(triton.filename).name}")
            if twin := next((path for path in twins if _is_intact(path.parent, triton)), None):
                os.link(twin, self._partial / twin.name)
            else:
                self._download(triton)
        hashes = {path.name: _digest(path) for path in self._partial.iterdir()}
        (self._partial / _HASHES).write_text(json.dumps(hashes))
        entry.parent.mkdir(exist_ok=True)
        self._partial.rename(entry)

    def _download(self, wheel: Wheel) -> Path:
        import requests

        path = self._partial / Path(wheel.filename).name
        with requests.get(wheel.url, stream=True, timeout=_TIMEOUT) as response:
            if not response.ok:
                raise _NotKept(f"the index answered {response.status_code} for {path.name}")
            with path.open("wb") as file:
                for chunk in response.iter_content(1 << 16):
                    if max(file.tell(), int(response.headers.get("content-length", 0))) > self._budget:
                        raise _NotKept(f"{path.name} is larger than `archive_budget`")
                    file.write(chunk)
        if wheel.sha256 and _digest(path) != wheel.sha256.lower():
            raise _NotKept(f"{path.name} does not have the hash that the index gives")
        zipfile.ZipFile(path).close()
        return path

    def _trim(self) -> None:
        while self.used_bytes() > self._budget:
            entries = {path.parent for path in self._root.glob("*/*/*.whl")}
            shutil.rmtree(least_missed({entry: _day(entry) for entry in entries}))


def least_missed(days: Mapping[Path, int | None]) -> Path:
    """Choose the entry to evict: a release, which its index keeps, else the nightly leaving the least gap.

    The oldest and newest of each index stay longest, so what is kept spreads evenly between them.
    """
    if releases := [entry for entry, day in days.items() if day is None]:
        return min(releases)
    gaps = []
    for index in {entry.parent for entry in days}:
        series = sorted((day or 0, entry) for entry, day in days.items() if entry.parent == index)
        for place, (day, entry) in enumerate(series):
            is_end = place in (0, len(series) - 1)
            # Of the ends, the newest goes first: it is the likeliest to be listed still.
            gaps.append((is_end, -day if is_end else series[place + 1][0] - series[place - 1][0], entry))
    return min(gaps)[2]


def _day(entry: Path) -> int | None:
    with contextlib.suppress(ValueError):
        return datetime.strptime(str(parse_wheel_filename(f"{entry.name}.whl")[1].dev), "%Y%m%d").toordinal()
    return None


def _is_intact(entry: Path, wheel: Wheel) -> bool:
    try:
        hashes = json.loads((entry / _HASHES).read_text())
        is_same = not wheel.sha256 or hashes.get(wheel.filename) == wheel.sha256.lower()
        return is_same and all(_digest(entry / name) == digest for name, digest in hashes.items())
    except (OSError, ValueError):
        return False


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _pinned_triton(torch: Path, index: str, minor: int) -> Wheel | None:
    """Find the Triton wheel that torch pins, if it pins one and the channel's index offers it."""
    with zipfile.ZipFile(torch) as wheel:
        names = [name for name in wheel.namelist() if name.endswith(".dist-info/METADATA")]
        metadata = parse_email(wheel.read(min(names, key=len)))[0]
    python = {"python_version": f"3.{minor}", "python_full_version": f"3.{minor}.0", "extra": ""}
    for pin in map(Requirement, metadata.get("requires_dist", [])):
        if canonicalize_name(pin.name) in _TRITONS and (not pin.marker or pin.marker.evaluate(python)):
            wheels = _offered(index, pin.name)
            offered = {(parse_wheel_filename(wheel.filename)[1], wheel.filename): wheel for wheel in wheels}
            allowed = [key for key in offered if pin.specifier.contains(key[0], prereleases=True)]
            return wheel_for([offered[key] for key in sorted(allowed, reverse=True)], minor)
    return None


def _offered(index: str, project: str) -> list[Wheel]:
    import requests
    from pypi_simple import NoSuchProjectError, PyPISimple, UnsupportedContentTypeError

    try:
        with PyPISimple(index) as client:
            page = client.get_project_page(project, timeout=_TIMEOUT)
    except (NoSuchProjectError, UnsupportedContentTypeError):
        return []
    except requests.HTTPError as error:
        # PyTorch's index answers 403 for what it lacks.
        if getattr(error.response, "status_code", None) == HTTPStatus.FORBIDDEN:
            return []
        raise
    return [
        Wheel(filename=file.filename, url=file.url, sha256=file.digests.get("sha256"))
        for file in page.packages
        if file.package_type == "wheel"
    ]
