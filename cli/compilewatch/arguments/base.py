"""The arguments that every command has, and the options and refusals that several share."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar

import typer

from compilewatch_common.errors import BadFile

if TYPE_CHECKING:
    from compilewatch_common.settings import Settings

STANDARD_STREAM = Path("-")

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, one object a line.")]
OneJsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


@dataclass(kw_only=True)
class Arguments:
    """The arguments of any command."""

    refusal_status: ClassVar[int] = 2
    """The exit status with which they are refused."""

    config: Annotated[
        Path | None,
        typer.Option("--config", envvar="COMPILEWATCH_CONFIG", help="The TOML configuration file."),
    ] = None
    data: Annotated[
        Path | None, typer.Option("--data", help="The folder for the database and the installed builds.")
    ] = None

    def __post_init__(self) -> None:
        self.refuse_mistakes()
        self.read_inputs()

    def refuse_mistakes(self) -> None:
        """Raise if the arguments are wrong in themselves, or name a file that is not there."""

    def read_inputs(self) -> None:
        """Read what the command starts from, so that a fault in it is refused before the work is imported."""
        _ = self.settings

    @functools.cached_property
    def settings(self) -> "Settings":
        from compilewatch_common.settings import load_settings

        return load_settings(self.config, self.data, **self.overrides())

    def overrides(self) -> dict[str, object]:
        """Return the flags that stand for a setting of the same name."""
        return {}


def require_file(path: Path) -> None:
    """Refuse a path to read from that leads nowhere. `-` is standard input."""
    try:
        if path != STANDARD_STREAM:
            path.stat()
    except OSError as error:
        raise BadFile(path, None, error.strerror or str(error)) from error
