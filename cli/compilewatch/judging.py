"""What the commands that judge scripts share: their options, and finding the build and the script."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from compilewatch.options import say
from compilewatch_common.bugs import Bug, load_bug
from compilewatch_common.catalog import bug_files, load_catalog
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.references import pick_bugs
from compilewatch_common.settings import ChannelSettings, Settings
from compilewatch_common.targets import BuildSpec
from compilewatch_common.versions import pick_version, read_version
from compilewatch_common.vocabulary import Device
from compilewatch_worker.builds.existing import import_variables
from compilewatch_worker.running.worker import Setup, Worker

CANNOT_TELL = 125
"""The exit status that makes `git bisect run` skip a commit."""
TorchOption = Annotated[
    str | None, typer.Option(help="The build to install and use: 2.8, 2026-01-01, latest or nightly.")
]
PythonOption = Annotated[str | None, typer.Option(help="An interpreter that has torch already.")]
ScriptArgument = Annotated[str, typer.Argument(help="A file, or a bug's id.", show_default=False)]
OneJsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
DeviceOption = Annotated[Device, typer.Option(help="Where to run.")]
JobsOption = Annotated[
    int | None, typer.Option(min=1, help="Scripts at a time; by default one per core, and one on CUDA.")
]


def available_builds(settings: Settings, device: Device) -> Iterator[list[BuildSpec]]:
    """Yield each reachable channel's builds for `device`, oldest first; releases before nightlies."""
    # Imported here: judging with --python should not wait for an HTTP stack to load.
    from compilewatch_server.work.discovery import Unreachable, discover

    channels: list[ChannelSettings] = [c for c in settings.channels(has_gpu=True) if c.device == device]
    for channel in sorted(channels, key=lambda channel: "nightly" in channel.name):
        try:
            yield [listed.spec for listed in discover(channel, settings.default_index)]
        except Unreachable as error:
            say(f"{channel.name} is unreachable: {error}")


def find_setup(settings: Settings, device: Device, torch: str | None, python: str | None) -> Setup:
    """Find the build that `--torch` names, or the interpreter that `--python` does."""
    if python and not torch:
        if found := shutil.which(python):
            return Setup(Path(found).absolute(), device)
        raise CompilewatchError(f"--python: {python} is not a program that can be run")
    if python or not torch:
        raise CompilewatchError("give either --torch VERSION or --python EXECUTABLE")
    read_version(torch)
    for builds in available_builds(settings, device):
        by_version = {build.version: build for build in builds}
        if version := pick_version(torch, by_version):
            return Setup(by_version[version], device)
    raise CompilewatchError(f"no {device} channel offers torch {torch}")


def worker_for(settings: Settings, setup: Setup, **variables: str) -> contextlib.closing[Worker]:
    """Make a worker whose runs import the same torch as the user's own interpreter would."""
    own = import_variables(setup.torch) if isinstance(setup.torch, Path) else {}
    return contextlib.closing(Worker(settings, variables | own))


@contextlib.contextmanager
def cannot_tell_on_error() -> Iterator[None]:
    """Report an error with the exit status that means "could not tell", since 1 would mean a failure."""
    try:
        yield
    except (CompilewatchError, OSError) as error:
        say(f"error: {error}")
        raise typer.Exit(CANNOT_TELL) from error


def find_bug(settings: Settings, name: str) -> Bug:
    """Load a script from its file or, if there is none, the catalog's bug that the text names."""
    if Path(name).is_file():
        return load_bug(Path(name))
    paths = {path.stem: path for path in bug_files(settings.catalog_folders)}
    if name in paths:
        return load_bug(paths[name])

    bugs = load_catalog(settings.catalog_folders).bugs
    for found in pick_bugs(name, {bug.id: bug.meta.upstream for bug in bugs.values()}):
        return bugs[found]
    raise CompilewatchError(f"{name} is neither a file nor a bug of the catalog")
