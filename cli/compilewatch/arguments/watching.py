"""The arguments of the commands that watch builds: `up`, `sweep`, `serve`, `worker` and `retry`."""

from dataclasses import dataclass
from typing import Annotated

import typer

from compilewatch.arguments.base import Arguments
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.versions import read_version
from compilewatch_common.vocabulary import Device


@dataclass(kw_only=True)
class ServeArguments(Arguments):
    """Serve the pages and the API. With a broker, also plan the workers' jobs."""

    port: Annotated[int | None, typer.Option(help="The port to serve on; 8000 by default.")] = None

    def overrides(self) -> dict[str, object]:
        return {"port": self.port}


@dataclass(kw_only=True)
class UpArguments(ServeArguments):
    """Find builds, run the catalog on them, and serve the results, until stopped."""

    def read_inputs(self) -> None:
        if self.settings.fleet.broker:
            raise CompilewatchError(
                "`up` is for one machine; with `fleet.broker` set, run `serve` and `worker`"
            )


@dataclass(kw_only=True)
class SweepArguments(Arguments):
    """Do the same work once, without serving. Exits 1 if anything could not be reached, run or judged."""

    channel: Annotated[list[str] | None, typer.Option(help="Only this channel; may be repeated.")] = None
    torch: Annotated[list[str] | None, typer.Option(help="Only this version; may be repeated.")] = None

    def refuse_mistakes(self) -> None:
        for text in self.torch or ():
            read_version(text)


@dataclass(kw_only=True)
class WorkerArguments(Arguments):
    """Run jobs from the broker until stopped. Without one, be the half of `up` that `serve` is not."""

    device: Annotated[
        Device | None, typer.Option(help="Run only this device's jobs. With a broker, cpu by default.")
    ] = None


@dataclass(kw_only=True)
class RetryArguments(Arguments):
    """Hand out again what was set aside for killing workers."""

    bugs: Annotated[list[str] | None, typer.Argument(help="Bug ids; everything by default.")] = None
