"""The arguments of the commands that watch builds: `up`, `sweep`, `serve`, `worker` and `retry`."""

import re
import time
from dataclasses import dataclass
from typing import Annotated

import typer

from compilewatch.arguments.base import Arguments
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.versions import read_version
from compilewatch_common.vocabulary import Device

_UNITS = {"s|secs?|seconds?": 1, "m|mins?|minutes?": 60, "h|hrs?|hours?": 3600}
_AMOUNT = re.compile(r"\s*(\d{1,6}(?:\.\d+)?)\s*([a-z]+)\s*")
_LEAST_SECONDS = 10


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
    device: Annotated[Device | None, typer.Option(help="Only this device's channels.")] = None
    time_limit: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="TIME",
            help="End within this time, such as 150s, 50m or 5h, and say what is left.",
        ),
    ] = None
    no_alerts: Annotated[
        bool, typer.Option("--no-alerts", help="Leave alerts in the outbox, for `deliver` to send.")
    ] = False

    def refuse_mistakes(self) -> None:
        # So far the process has done nothing but compute, so its processor time is nearly its age.
        self.started_at = time.monotonic() - time.process_time()
        self.seconds = None if self.time_limit is None else read_time(self.time_limit)
        for text in self.torch or ():
            read_version(text)


@dataclass(kw_only=True)
class WorkerArguments(Arguments):
    """Run jobs from the broker until stopped. Without one, be the half of `up` that `serve` is not."""

    device: Annotated[
        Device | None, typer.Option(help="Run only this device's jobs. With a broker, cpu by default.")
    ] = None
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit once there is nothing left for this worker.")
    ] = False


@dataclass(kw_only=True)
class RetryArguments(Arguments):
    """Hand out again what was set aside for killing workers."""

    bugs: Annotated[list[str] | None, typer.Argument(help="Bug ids; everything by default.")] = None


def read_time(text: str) -> float:
    """Return the seconds in the value of `--for`, such as `150s`, `1h30m` or `90 min`."""
    amounts = _AMOUNT.findall(text.lower())
    parts = [
        float(n) * size for n, unit in amounts for names, size in _UNITS.items() if re.fullmatch(names, unit)
    ]
    if not amounts or len(parts) < len(amounts) or _AMOUNT.sub("", text.lower()):
        raise CompilewatchError(f"--for: {text!r} is no length of time; write one like 150s, 50m or 1h30m")
    if sum(parts) < _LEAST_SECONDS:
        raise CompilewatchError(
            f"--for: {text} is too short to run anything; starting and stopping may take {_LEAST_SECONDS}s"
        )
    return sum(parts)
