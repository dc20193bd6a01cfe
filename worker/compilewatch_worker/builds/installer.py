"""The uv commands that fill a venv."""

import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from compilewatch_common.targets import BuildSpec
from compilewatch_worker.builds.interpreters import Choice, companions
from compilewatch_worker.system.machine import InfraError
from compilewatch_worker.system.processes import tethered

_TIME_LIMIT = 2 * 3600
_PLACE = re.compile(r"(\b[a-z+]{1,20}://|(?<![\w.])/(?=[\w.]))[^\s`'\")]+")
_WHEEL = re.compile(r"(?<=/)[\w.+%-]+\.whl\b")
# These allow nightlies. And the first releases pin no torch, so a resolver would settle for one of them.
_FLOORS = "torchvision>=0.15.dev0\ntorchaudio>=2.0.dev0\n"
_COMPILED_AGAINST_TORCH = ("torchvision", "torchaudio")
_VARIANT = re.compile(r"\+(cpu|cu\d+)$")


class UnavailablePackages(Exception):
    """A bug's extra packages have no wheels that go with this build."""


class Installer:
    def __init__(self, cache: Path, default_index: str | None) -> None:
        self.cache = cache
        self._default_index = ["--default-index", default_index] if default_index else []

    def install_build(self, build: BuildSpec, choice: Choice, venv: Path, kept: Sequence[Path] = ()) -> None:
        """Make a venv with this build, from the archived wheels in `kept` if any, else from the index."""
        # Given only a version, uv might settle for the very interpreter that lacks its headers.
        download = [] if Path(choice.python).is_absolute() else ["--managed-python"]
        try:
            self._uv("venv", "--no-project", *download, "--python", choice.python, venv)
        except InfraError as error:
            raise InfraError(
                f"torch {build.version} needs Python {choice.python} with its C headers, and uv could not "
                "get it. Install it (with python3-dev or the like), or name it in the `pythons` setting.",
                error.log,
            ) from error
        wheel, python = choice.wheel, venv / "bin" / "python"
        addresses = {path.name.partition("-")[0]: path.as_uri() for path in kept} or {
            "torch": wheel.url + (f"#sha256={wheel.sha256}" if wheel.sha256 else "")
        }
        wanted = [*(f"{name} @ {address}" for name, address in addresses.items()), *companions(build.version)]
        try:
            self._pip(python, *_source(build.index), *wanted)
        except InfraError:
            if not kept:
                raise
            self._pip(python, *wanted)  # The archive outlives the index, and the rest is on the default one.
        # No other build shares these addresses, and the venv keeps its own links to the files.
        self.forget(list(addresses))

    def install_layer(
        self, python: Path, index: str | None, installed: dict[str, str], wanted: list[str], layer: Path
    ) -> None:
        """Put into `layer` what `wanted` needs beyond the venv, leaving the venv's packages as they are."""
        sources = _source(index) if index else []
        layer.mkdir(parents=True)
        pins, refused = layer / "pins.txt", ""
        fixed = "".join(f"{name}=={version}\n" for name, version in installed.items()) + _FLOORS
        while True:
            pins.write_text(fixed + refused)
            additions = self._additions(python, *sources, "--constraints", pins, "--", *wanted)
            # A release that accepts any newer torch is preferred to a nightly, but cannot load beside it.
            misfits = [
                each for each in additions if _is_for_another_variant(each, installed.get("torch", ""))
            ]
            if not misfits:
                break
            refused += "".join(f"{each.replace('==', '!=')}\n" for each in misfits)
        if additions:
            self._pip(python, *sources, "--no-deps", "--compile-bytecode", "--target", layer, *additions)

    def _additions(self, python: Path, *arguments: object) -> list[str]:
        """List what an install would add, as `name==version`. Raise if it would change anything there."""
        try:
            plan = self._pip(python, "--dry-run", *arguments)
        except InfraError as error:
            if "No solution found" in error.log:
                raise UnavailablePackages(error.log) from error
            raise
        if re.search(r"^ - ", plan, re.MULTILINE):
            raise UnavailablePackages(plan)
        return re.findall(r"^ \+ (\S+==\S+)", plan, re.MULTILINE)

    def install_wheel(self, python: Path, wheel: Path, folder: Path) -> None:
        """Unpack one wheel into a folder. None of its code is run, and nothing else is installed."""
        self._pip(python, "--no-deps", "--no-index", "--no-cache", "--target", folder, wheel)

    def forget(self, packages: list[str]) -> None:
        """Drop packages from uv's cache; all of them if none is named."""
        self._uv("cache", "clean", *packages)

    def _pip(self, python: Path, *arguments: object) -> str:
        options = ["--python", python, "--only-binary", ":all:", "--index-strategy", "unsafe-best-match"]
        return self._uv("pip", "install", *options, *self._default_index, *arguments)

    def _uv(self, *arguments: object) -> str:
        self.cache.parent.mkdir(parents=True, exist_ok=True)
        variables = os.environ | {"UV_CACHE_DIR": str(self.cache), "NO_COLOR": "1", "UV_NO_PROGRESS": "1"}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with tethered([find_uv_bin(), *arguments], env=variables, cwd=self.cache.parent, **pipes) as process:
            try:
                output = process.communicate(timeout=_TIME_LIMIT)[0].decode(errors="replace")
            except subprocess.TimeoutExpired as error:
                raise InfraError("the install did not finish in two hours") from error
        output = _without_places(output)
        if process.returncode:
            cause = " ".join(output[max(0, output.find("error:")) :].split())
            raise InfraError(f"the install failed: {cause[:400]}", output)
        return output


def _is_for_another_variant(pin: str, torch: str) -> bool:
    """Say whether a package is compiled against torch, and lacks the build's variant, such as `+cpu`."""
    variant = _VARIANT.search(torch)
    return bool(
        variant and pin.partition("==")[0] in _COMPILED_AGAINST_TORCH and not pin.endswith(variant[0])
    )


def _without_places(output: str) -> str:
    """Shorten each address and absolute path to its wheel's name, since anyone may read an install's log."""
    return _PLACE.sub(lambda place: f".../{wheel[0] if (wheel := _WHEEL.search(place[0])) else ''}", output)


def _source(index: str) -> list[str]:
    return ["--index", index] if index.startswith(("http://", "https://")) else ["--find-links", index]
