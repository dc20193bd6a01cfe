"""`compilewatch deliver`: send what is in the outbox, and say how that went."""

import threading

import typer

from compilewatch.arguments.delivering import DeliverArguments
from compilewatch.lasting import begin
from compilewatch.terminal import inert, say
from compilewatch_server.alerts import configured, rounds
from compilewatch_server.db.engine import Database
from compilewatch_server.operations.backups import require_sqlite


def deliver(given: DeliverArguments) -> None:
    settings = begin(given)
    if not settings.database:
        require_sqlite(settings)
    database = Database.configured(settings)
    configured.enlist(database, settings)
    report = rounds.deliver(database, settings, threading.Event())
    for heading, messages in (("Sent", report.sent), ("Given up", report.failed), ("Waits", report.waiting)):
        for each in messages:
            cause = f" ({each.error})" if each.error else ""
            typer.echo(inert(f"{heading}: {each.subject}, for {each.receiver}{cause}"))
    for channel, build in report.held:
        typer.echo(f"Not due yet: the digest of {build} ({channel})")
    for problem in report.lacks:
        say(f"error: {problem}")
    typer.echo(f"{len(report.sent)} sent, {len(report.waiting)} waiting, {len(report.failed)} given up.")
    raise typer.Exit(1 if report.waiting or report.failed or report.lacks else 0)
