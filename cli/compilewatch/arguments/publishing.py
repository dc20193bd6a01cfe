"""The arguments of `publish`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from compilewatch.arguments.base import Arguments
from compilewatch_common.errors import CompilewatchError


@dataclass(kw_only=True)
class PublishArguments(Arguments):
    """Write the dashboard as static files, for any file host."""

    folder: Annotated[Path, typer.Argument(help="A new or empty folder, or one that `publish` wrote.")]
    url: Annotated[
        str | None, typer.Option(help="Where the folder will be served; `public_url` by default.")
    ] = None
