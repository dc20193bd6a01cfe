"""The arguments of the commands that write about known bugs: `add` and `lock`."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from packaging.version import Version

from compilewatch.arguments.base import Arguments, JsonOption, require_file
from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_common.references import parse_issue
from compilewatch_common.versions import parse_version


@dataclass(kw_only=True)
class AddArguments(Arguments):
    """Turn a bug report into a catalog file. Its code is run only by --verify, in the sandbox."""

    refusal_status = 1

    source: Annotated[
        str,
        typer.Argument(
            help="A saved report, a script, - for standard input, an issue's URL or owner/repo#N."
        ),
    ]
    catalog: Annotated[
        Path | None, typer.Option(help="The folder to write to, instead of the configured catalog.")
    ] = None
    upstream: Annotated[
        str | None, typer.Option(help="The issue that a saved report or a script belongs to.")
    ] = None
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the file, and write nothing.")] = False
    verify: Annotated[
        bool,
        typer.Option(
            "--verify",
            help="Run it on the reported release and on the newest build. "
            "Of several examples, keep each that shows the bug.",
        ),
    ] = False
    as_json: JsonOption = False

    def refuse_mistakes(self) -> None:
        if not self.is_issue:
            _ = self.upstream_issue
            require_file(Path(self.source))
        elif self.upstream:
            raise CompilewatchError(
                "--upstream is for a saved report or a script; an issue is its own upstream"
            )

    @property
    def is_issue(self) -> bool:
        """Whether the source is an issue to fetch, rather than a text to read."""
        source = self.source
        return "://" in source or (("#" in source or "github.com/" in source) and not Path(source).exists())

    @functools.cached_property
    def upstream_issue(self) -> str | None:
        """The issue that `--upstream` names, as `owner/repo#N`."""
        if not self.upstream:
            return None
        if issue := parse_issue(self.upstream):
            return str(issue)
        raise CompilewatchError(
            f"--upstream: {self.upstream} is not an issue's URL, its number or owner/repo#123"
        )


@dataclass(kw_only=True)
class LockArguments(Arguments):
    """Write or refresh the lock file for the `torch_bug` markers of a project's tests."""

    paths: Annotated[
        list[Path] | None, typer.Argument(help="Where to look for markers; here by default.")
    ] = None
    file: Annotated[Path, typer.Option(help="The lock file.")] = Path("torch-bugs.lock")
    server: Annotated[str | None, typer.Option(help="The server to ask; it is remembered.")] = None
    bundled: Annotated[bool, typer.Option("--bundled", help="Use the history that ships with us.")] = False
    bug: Annotated[list[str] | None, typer.Option(help="Also lock this bug; may be repeated.")] = None
    oldest_torch: Annotated[
        str | None, typer.Option(help="List the workarounds that can go if this is your oldest torch.")
    ] = None

    def refuse_mistakes(self) -> None:
        if self.server and self.bundled:
            raise CompilewatchError("give either --server or --bundled")
        if self.server and "@" in self.server:
            raise CompilewatchError("--server: the lock file keeps this address, so it must hold no password")
        _ = self.oldest
        for path in self.paths or ():
            if not path.exists():
                raise BadFile(path, None, "there is no such file or folder")

    def read_inputs(self) -> None:
        """Leave the settings unread, since a lock file that names a server needs none."""

    @functools.cached_property
    def oldest(self) -> Version | None:
        return parse_version(self.oldest_torch) if self.oldest_torch else None
