"""What the commands that judge scripts share: their options, and finding the build and the script."""

import contextlib
import functools
import inspect
import os
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from compilewatch.options import ConfigOption, DataOption, say
from compilewatch_common.bugs import Bug, load_bug
from compilewatch_common.catalog import bug_files, load_catalog
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.explanations import Explanation
from compilewatch_common.outcomes import Outcome
from compilewatch_common.references import pick_bugs
from compilewatch_common.settings import ChannelSettings, Settings, load_settings
from compilewatch_common.targets import BuildSpec
from compilewatch_common.tasks import Result
from compilewatch_common.variants import VariantReport
from compilewatch_common.versions import pick_version, read_version
from compilewatch_common.vocabulary import Device
from compilewatch_worker.builds.existing import import_variables
from compilewatch_worker.running.worker import Setup, Worker
from compilewatch_worker.system.confinement import folder_variables

CANNOT_TELL = 125
"""The exit status that makes `git bisect run` skip a commit."""
_Report = TypeVar("_Report", Explanation, VariantReport)


@dataclass
class Judging:
    """The options that say what scripts are judged on."""

    torch: Annotated[
        str | None, typer.Option(help="The build to install and use: 2.8, 2026-01-01, latest or nightly.")
    ] = None
    python: Annotated[str | None, typer.Option(help="An interpreter that has torch already.")] = None
    device: Annotated[Device, typer.Option(help="Where to run.")] = "cpu"
    jobs: Annotated[int | None, typer.Option(min=1, help="Scripts at a time; by default one per core.")] = (
        None
    )
    env: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=VALUE]", help="Give the scripts a variable; may be repeated."),
    ] = None
    config: ConfigOption = None
    data: DataOption = None

    @functools.cached_property
    def settings(self) -> Settings:
        return load_settings(self.config, self.data, jobs=self.jobs)

    @functools.cached_property
    def variables(self) -> dict[str, str]:
        """Those of `--env`. One that has no value there has the value that it has here."""
        found = {}
        for text in self.env or ():
            name, has_value, value = text.partition("=")
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise CompilewatchError(
                    "--env: give NAME or NAME=VALUE, with letters, digits and _ in the name"
                )
            if name in (*folder_variables(Path()), "PYTHONPATH"):
                raise CompilewatchError(f"--env: compilewatch sets {name} for each run by itself")
            if not (has_value or name in os.environ):
                raise CompilewatchError(f"--env: {name} is not set here; give it a value, as in {name}=1")
            found[name] = value if has_value else os.environ[name]
        return found

    def find_setup(self) -> Setup:
        """Find the build that `--torch` names, or the interpreter that `--python` does."""
        settings, _ = self.settings, self.variables  # What is bad in these is reported before any look-up.
        if self.python and not self.torch:
            if found := shutil.which(self.python):
                return Setup(Path(found).absolute(), self.device)
            raise CompilewatchError(f"--python: {self.python} is not a program that can be run")
        if self.python or not self.torch:
            raise CompilewatchError("give either --torch VERSION or --python EXECUTABLE")
        read_version(self.torch)
        for builds in available_builds(settings, self.device):
            by_version = {build.version: build for build in builds}
            if version := pick_version(self.torch, by_version):
                return Setup(by_version[version], self.device)
        raise CompilewatchError(f"no {self.device} channel offers torch {self.torch}")

    @contextlib.contextmanager
    def worker(self, setup: Setup, **variables: str) -> Iterator[Worker]:
        """Make a worker whose runs import the same torch as the user's own interpreter would.

        When it is done, say which of the user's variables a run has looked for in vain.
        """
        own = import_variables(setup.torch) if isinstance(setup.torch, Path) else {}
        given = variables | self.variables | own
        with contextlib.closing(Worker(self.settings, given, keeps_warm_up=not self.variables)) as worker:
            yield worker
        if names := sorted(worker.withheld - self._reported):
            self._reported.update(names)
            options = " ".join(f"--env {name}" for name in names)
            say(f"A run looked for variables that are set here but were withheld. To pass them on: {options}")

    @functools.cached_property
    def _reported(self) -> set[str]:
        return set()


def judging_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `Judging`, and pass them to it as its one parameter `judging`."""
    shared = inspect.signature(Judging).parameters

    @functools.wraps(command)
    def run(**given: Any) -> None:
        judging = Judging(**{name: given.pop(name) for name in shared})
        command(judging=judging, **given)

    # Typer reads the options from the signature. --config and --data come last, as in every command.
    *in_place, config, data = shared.values()
    parameters = []
    for own in inspect.signature(command).parameters.values():
        parameters += in_place if own.name == "judging" else [own]
    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in (*parameters, config, data)]
    run.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    return run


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


@contextlib.contextmanager
def cannot_tell_on_error() -> Iterator[None]:
    """Report an error with the exit status that means "could not tell", since 1 would mean a failure."""
    try:
        yield
    except (CompilewatchError, OSError) as error:
        say(f"error: {error}")
        raise typer.Exit(CANNOT_TELL) from error


def best_report(
    study: Callable[[], Result], read: Callable[[Result], _Report], so_far: list[_Report]
) -> _Report:
    """Run a study and read its result. If it is cut short, as by Ctrl-C, return its last report so far."""
    try:
        result = study()
        if not (so_far and isinstance(result, Outcome)):
            return read(result)
        cause = result.reason
    except KeyboardInterrupt:
        if not so_far:
            raise
        cause = "it was interrupted"
    return so_far[-1].model_copy(update={"notes": [*so_far[-1].notes, f"This is unfinished: {cause}."]})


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
