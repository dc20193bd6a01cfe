"""The arguments of the commands that judge scripts now: `check`, `explain`, `vary`, `try` and so on."""

import functools
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from compilewatch.arguments.base import Arguments, JsonOption, OneJsonOption, require_file
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.references import IssueRef, parse_issue
from compilewatch_common.versions import read_version
from compilewatch_common.vocabulary import MOST_VARIANTS, Device

if TYPE_CHECKING:
    from compilewatch_common.bugs import Bug

CANNOT_TELL = 125
"""The exit status that makes `git bisect run` skip a commit."""


@dataclass(kw_only=True)
class JudgingArguments(Arguments):
    """The options that say what scripts are judged on."""

    refusal_status = CANNOT_TELL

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

    def refuse_mistakes(self) -> None:
        _ = self.variables, self.build

    def overrides(self) -> dict[str, object]:
        return {"jobs": self.jobs}

    @functools.cached_property
    def build(self) -> str | Path:
        """The version that `--torch` names, or the interpreter that `--python` does."""
        if self.torch and not self.python:
            read_version(self.torch)
            return self.torch
        if self.torch or not self.python:
            raise CompilewatchError("give either --torch VERSION or --python EXECUTABLE")
        if found := shutil.which(self.python):
            return Path(found).absolute()
        raise CompilewatchError(f"--python: {self.python} is not a program that can be run")

    @functools.cached_property
    def variables(self) -> dict[str, str]:
        """Those of `--env`. One that has no value there has the value that it has here."""
        return dict(map(_variable, self.env or ()))


def _variable(text: str) -> tuple[str, str]:
    from compilewatch_worker.system.confinement import folder_variables

    name, has_value, value = text.partition("=")
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise CompilewatchError("--env: give NAME or NAME=VALUE, with letters, digits and _ in the name")
    if name in (*folder_variables(Path()), "PYTHONPATH"):
        raise CompilewatchError(f"--env: compilewatch sets {name} for each run by itself")
    if not (has_value or name in os.environ):
        raise CompilewatchError(f"--env: {name} is not set here; give it a value, as in {name}=1")
    return name, value if has_value else os.environ[name]


@dataclass(kw_only=True)
class ScriptArguments(Arguments):
    """The argument of a command that works on one script."""

    script: Annotated[str, typer.Argument(help="A file, or a bug's id.", show_default=False)]

    def read_inputs(self) -> None:
        _ = self.bug

    @functools.cached_property
    def bug(self) -> "Bug":
        from compilewatch_common.catalog import find_bug

        return find_bug(self.settings.catalog_folders, self.script)


@dataclass(kw_only=True)
class CheckArguments(JudgingArguments):
    """Judge scripts against eager. Exits 0 if all pass, 1 if any fails or is flaky, else 125."""

    files: Annotated[
        list[Path], typer.Argument(help="Scripts, test files or folders of tests.", show_default=False)
    ]
    as_json: JsonOption = False
    fresh: Annotated[bool, typer.Option("--fresh", help="Compile in a new interpreter, not in a fork.")] = (
        False
    )
    repeat: Annotated[int, typer.Option(min=1, help="Attempts per script; disagreement is flaky.")] = 1
    layer: Annotated[bool, typer.Option("--layer", help="Also find the layer that fails.")] = False
    timings: Annotated[bool, typer.Option("--timings", help="Also measure compile work and calls.")] = False
    log: Annotated[bool, typer.Option("--log", help="Also print each script's log.")] = False
    keywords: Annotated[
        str, typer.Option("-k", metavar="EXPR", help="Pick tests by name, as pytest does.")
    ] = ""
    markers: Annotated[
        str, typer.Option("-m", metavar="EXPR", help="Pick tests by mark, as pytest does.")
    ] = ""
    junit: Annotated[Path | None, typer.Option(help="Also write the verdicts as JUnit XML.")] = None


@dataclass(kw_only=True)
class ExplainArguments(ScriptArguments, JudgingArguments):
    """Reduce a failing script and find its culprit. Exits 0, or 125 if there is nothing to explain."""

    budget: Annotated[
        float | None, typer.Option(min=1, help="Seconds to spend once the script has failed; 600 by default.")
    ] = None
    out: Annotated[Path | None, typer.Option(help="A folder for the repro, a test and an issue text.")] = None
    fixed: Annotated[
        str | None,
        typer.Option(help="A version or an interpreter without the bug, where the repro must pass."),
    ] = None
    as_json: OneJsonOption = False

    def refuse_mistakes(self) -> None:
        super().refuse_mistakes()
        _ = self.fixed_build

    @functools.cached_property
    def fixed_build(self) -> str | Path | None:
        """The interpreter or the version that `--fixed` names."""
        if self.fixed and (found := shutil.which(self.fixed)):
            return Path(found).absolute()
        if self.fixed and os.sep in self.fixed:
            raise CompilewatchError(f"--fixed: {self.fixed} is no interpreter")
        if self.fixed:
            read_version(self.fixed)
        return self.fixed or None


@dataclass(kw_only=True)
class VaryArguments(ScriptArguments, JudgingArguments):
    """Judge variants of a script. Exits 1 if one fails, 125 if none could be judged, and else 0."""

    count: Annotated[
        int | None, typer.Option(min=1, max=MOST_VARIANTS, help="How many variants to judge; 24 by default.")
    ] = None
    budget: Annotated[float | None, typer.Option(min=1, help="Seconds to spend on them; 600 by default.")] = (
        None
    )
    seed: Annotated[int, typer.Option(help="Another seed tries other variants.")] = 0
    out: Annotated[Path | None, typer.Option(help="A folder for the variants' scripts.")] = None
    as_json: OneJsonOption = False


@dataclass(kw_only=True)
class ExposureArguments(ScriptArguments, JudgingArguments):
    """List the known bugs that a model may meet. Exits 0, or 125 if the script could not be run."""

    as_json: OneJsonOption = False


@dataclass(kw_only=True)
class TryArguments(JudgingArguments):
    """Run the catalog with a patch and without. Exits 1 if it breaks a bug, and 125 if it cannot be tried."""

    file: Annotated[
        Path | None, typer.Argument(metavar="[PATCH]", help="A unified diff, or - for standard input.")
    ] = None
    tree: Annotated[Path | None, typer.Option(help="A PyTorch working tree whose edits are the patch.")] = (
        None
    )
    base: Annotated[str, typer.Option(help="The commit that the tree's edits are counted from.")] = "HEAD"
    pr: Annotated[str | None, typer.Option(help="A pull request's number or URL.")] = None
    bug: Annotated[list[str] | None, typer.Option(help="Try only this bug or script. May be repeated.")] = (
        None
    )
    vary: Annotated[bool, typer.Option("--vary", help="Also judge variants of each bug that it fixes.")] = (
        False
    )
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a comment for the pull request.")] = (
        False
    )
    as_json: OneJsonOption = False

    def refuse_mistakes(self) -> None:
        if [self.file, self.tree, self.pr].count(None) != 2 or (self.as_json and self.markdown):
            raise CompilewatchError(
                "give one of a patch file, --tree and --pr, and not both --json and --markdown"
            )
        if self.file:
            require_file(self.file)
        if self.tree and not (self.tree / "torch").is_dir():
            raise CompilewatchError(f"--tree: {self.tree} is not the top of a PyTorch working tree")
        _ = self.pull
        super().refuse_mistakes()

    def read_inputs(self) -> None:
        _ = self.settings, self.chosen

    @functools.cached_property
    def pull(self) -> IssueRef | None:
        """The pull request that `--pr` names."""
        pull = parse_issue(self.pr or "")
        if self.pr is not None and pull is None:
            raise CompilewatchError("--pr: give a pull request's number or URL")
        return pull

    @functools.cached_property
    def chosen(self) -> list["Bug"]:
        """The bugs that `--bug` names, each once."""
        from compilewatch_common.catalog import find_bug

        found = (find_bug(self.settings.catalog_folders, name) for name in self.bug or ())
        return list({bug.id: bug for bug in found}.values())


@dataclass(kw_only=True)
class BisectArguments(ScriptArguments):
    """Find where a script's verdict changed. Exits 0 with an answer, and 125 if it is inconclusive."""

    good: Annotated[str, typer.Option(help="A version that passes. It may be the newer one.")]
    bad: Annotated[str, typer.Option(help="A version that fails.")]
    channel: Annotated[str | None, typer.Option(help="Use only this channel's builds.")] = None
    clone: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="A git clone of PyTorch, to find the commit."),
    ] = None
    as_json: JsonOption = False

    def refuse_mistakes(self) -> None:
        read_version(self.good)
        read_version(self.bad)
