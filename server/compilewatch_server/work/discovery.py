"""Lists the torch builds that a package index or a folder of wheels offers."""

import platform
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

import requests
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import InvalidVersion, Version
from pypi_simple import (
    PYPI_SIMPLE_ENDPOINT,
    NoSuchProjectError,
    PyPISimple,
    UnsupportedContentTypeError,
    UnsupportedRepoVersionError,
)

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import STANDARD_INDEXES, ChannelSettings
from compilewatch_common.targets import BuildSpec, Wheel, runs_on
from compilewatch_common.vocabulary import Device

_TIMEOUT = 20
_FIRST_WITH_COMPILE = Version("2.0.0.dev0")


class Unreachable(CompilewatchError):
    """A channel's index gave no list of builds. The message names the index, and is for the terminal."""

    def __init__(self, message: str, brief: str, has_answered: bool) -> None:
        super().__init__(message)
        self.brief = brief
        """Without the index's address or folder, for pages that anyone can read."""
        self.has_answered = has_answered
        """It gave a list, but one with no build."""

    @classmethod
    def of(cls, index: str, cause: str, has_answered: bool = False) -> "Unreachable":
        shown = re.sub(r"(?<=://)[^/]+@|\?.*", "", index)
        return cls(f"{shown} {cause}", f"its index {cause}", has_answered)


class Listed(NamedTuple):
    spec: BuildSpec
    published_at: datetime | None


class _File(NamedTuple):
    wheel: Wheel
    uploaded_at: datetime | None = None


def discover(
    channel: ChannelSettings, default_index: str | None, machines: Collection[str] = ()
) -> list[Listed]:
    """List a channel's builds, oldest first. Standard release channels fall back on the default index.

    A version is a build once it has a wheel for one of `machines`, or by default for our own architecture.
    """
    indexes = [channel.index or STANDARD_INDEXES[channel.name]]
    if channel.index is None and channel.name.startswith("release-"):
        indexes.append(default_index or PYPI_SIMPLE_ENDPOINT)
    problems = []
    for index in filter(None, indexes):
        try:
            return _builds(channel, index, _files(index), machines or [platform.machine()])
        except Unreachable as problem:
            problems.append(problem)
    brief = ", and ".join(dict.fromkeys(problem.brief for problem in problems))
    raise Unreachable("; ".join(map(str, problems)), brief, problems[-1].has_answered)


def _files(index: str) -> list[_File]:
    if not index.startswith(("http://", "https://")):
        folder = Path(unquote(urlsplit(index).path) if index.startswith("file://") else index).absolute()
        if not folder.is_dir():
            raise Unreachable.of(index, "is neither an http(s) URL nor a folder")
        return [
            _File(Wheel(filename=path.name, url=path.as_uri(), size=path.stat().st_size))
            for path in (*folder.glob("*.whl"), *folder.glob("torch/*.whl"))
            if path.is_file()
        ]
    try:
        with PyPISimple(index) as client:
            page = client.get_project_page("torch", timeout=_TIMEOUT)
    except NoSuchProjectError as error:
        raise Unreachable.of(index, "does not list torch") from error
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", "")
        raise Unreachable.of(index, f"answered with status {status}") from error
    except requests.RequestException as error:
        raise Unreachable.of(index, f"did not answer ({type(error).__name__})") from error
    except (UnsupportedContentTypeError, UnsupportedRepoVersionError, ValueError) as error:
        raise Unreachable.of(index, "is not a package index") from error
    files = []
    for file in (each for each in page.packages if not each.is_yanked):
        wheel = Wheel(filename=file.filename, url=file.url, sha256=file.digests.get("sha256"), size=file.size)
        files.append(_File(wheel, file.upload_time))
    return files


def _builds(
    channel: ChannelSettings, index: str, files: list[_File], machines: Collection[str]
) -> list[Listed]:
    variants: dict[Version, dict[str, list[_File]]] = defaultdict(lambda: defaultdict(list))
    for file in files:
        try:
            name, version, _, tags = parse_wheel_filename(file.wheel.filename)
        except (InvalidWheelFilename, InvalidVersion):
            continue
        if name == "torch" and version >= _FIRST_WITH_COMPILE:
            on_linux = any("linux" in tag.platform or tag.platform == "any" for tag in tags)
            variants[Version(version.public)][version.local or ""] += [file] if on_linux else []
    builds = []
    for version, by_variant in sorted(variants.items()):
        chosen = [file for variant in _suitable(channel.device, by_variant) for file in by_variant[variant]]
        usable = [file for file in chosen if any(runs_on(file.wheel, machine) for machine in machines)]
        if usable:
            wheels = [file.wheel for file in usable + [file for file in chosen if file not in usable]]
            spec = BuildSpec(
                channel=channel.name, device=channel.device, version=str(version), index=index, wheels=wheels
            )
            builds.append(Listed(spec, _published_at(version, usable)))
    # A version's wheels arrive one machine at a time, so a single version may have none of ours yet.
    is_arriving = len(variants) == 1 and any(_suitable(channel.device, each) for each in variants.values())
    if not (builds or is_arriving):
        wanted = f"{channel.device.upper()} build for {' or '.join(sorted(machines))}"
        cause = f"lists no {wanted}" if variants else "lists no build of torch"
        raise Unreachable.of(index, cause, has_answered=True)
    return builds


def _suitable(device: Device, variants: Iterable[str]) -> list[str]:
    """Sort local version labels, best first. A CUDA build runs on a CPU too, but is many times the size."""
    cuda = sorted((variant for variant in variants if re.fullmatch(r"cu\d+", variant)), reverse=True)
    rest = sorted(variant for variant in variants if not variant.startswith(("cpu", "cu", "rocm", "xpu")))
    cpu = sorted(variant for variant in variants if variant.startswith("cpu"))
    return cuda + rest if device == "cuda" else cpu + rest + cuda


def _published_at(version: Version, files: list[_File]) -> datetime | None:
    try:
        return datetime.strptime(str(version.dev), "%Y%m%d").replace(tzinfo=UTC)
    except ValueError:
        return min((file.uploaded_at for file in files if file.uploaded_at), default=None)
