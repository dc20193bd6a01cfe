"""The arguments of `publish`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from compilewatch.arguments.base import Arguments
from compilewatch_common.errors import BadFile, CompilewatchError


@dataclass(kw_only=True)
class PublishArguments(Arguments):
    """Write the dashboard as static files, for any file host."""

    folder: Annotated[Path, typer.Argument(help="A new or empty folder, or one that `publish` wrote.")]
    url: Annotated[
        str | None, typer.Option(help="Where the folder will be served; `public_url` by default.")
    ] = None

    def overrides(self) -> dict[str, object]:
        return {"public_url": self.url}

    def read_inputs(self) -> None:
        try:
            settings = self.settings
        except BadFile as error:
            raise CompilewatchError(str(error).replace("--public_url: public_url", "--url")) from error
        if not settings.public_url:
            raise CompilewatchError("say with --url where the site will be served, for its feeds and badges")
        for path in settings.own_paths:
            if path.is_relative_to(self.folder.resolve()):
                raise CompilewatchError(f"{self.folder} would hold {path}, which must not be published")
