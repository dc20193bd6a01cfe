"""`compilewatch token`: make, list and revoke the tokens that the API's writes need."""

import typer

from compilewatch.arguments.database import CreateTokenArguments, ListTokensArguments, RevokeTokenArguments
from compilewatch.terminal import inert, say
from compilewatch_server.alerts import subscriptions
from compilewatch_server.db.engine import Database
from compilewatch_server.store import tokens


def create(given: CreateTokenArguments) -> None:
    with Database.configured(given.settings).write() as session:
        token = tokens.create(session, given.name, given.scopes)
    typer.echo(token)


def list_(given: ListTokensArguments) -> None:
    with Database.configured(given.settings).read() as session:
        for row in tokens.every(session):
            typer.echo(inert(f"{row.name}\t{row.created_at:%Y-%m-%d %H:%M} UTC\t{row.scopes}"))


def revoke(given: RevokeTokenArguments) -> None:
    heir = given.hand_over
    with Database.configured(given.settings).write() as session:
        count = subscriptions.revoke_token(session, given.name, heir)
    if count:
        say(f"Subscriptions {f'handed over to {heir}' if heir else 'ended'}: {count}")
