"""Where a configured subscriber's messages go, and what signs them.

The database holds only a name for such a subscriber. The address and the secrets are looked up for each
attempt, so a process that sends nothing needs no variable, and a variable's value is never stored.
"""

import os
from typing import NamedTuple

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import Settings
from compilewatch_common.settings.subscriptions import SECRET_FORM, SubscriptionSettings, is_signing_secret
from compilewatch_server.alerts.transports.base import Transport
from compilewatch_server.db.models.alerts import SubscriberRow

_TARGETS = {
    "webhook": "an http or https URL whose address is public, or in alerts.allow_networks",
    "chat": "an Apprise URL that is allowed",
    "email": "an email address",
}


class Address(NamedTuple):
    target: str
    secrets: list[str]


class Lacking(CompilewatchError):
    """A setting or a variable that sending needs is missing. Anyone may read the text: it holds no value."""


def name_of(entry: SubscriptionSettings) -> str:
    """Name an entry's subscriber. No target from the API has a space, so none can be taken for it."""
    return f"{entry.target or f'${entry.target_env}'} (configured)"


def entries_of(settings: Settings, subscriber: SubscriberRow) -> dict[int, SubscriptionSettings]:
    """Find a subscriber's entries, by their position in the configuration."""
    place = subscriber.transport, subscriber.target
    return {
        n: each for n, each in enumerate(settings.subscription) if (each.transport, name_of(each)) == place
    }


def described(settings: Settings, subscriber: SubscriberRow) -> str:
    """Say who a subscriber is, in words that are safe in a public log."""
    if subscriber.transport == "github":
        return "GitHub"
    for number, entry in entries_of(settings, subscriber).items():
        which = f"in {entry.target_env}" if entry.target_env else f"of [[subscription]] number {number + 1}"
        return f"the {entry.transport} {which}"
    return f"{subscriber.transport} subscriber {subscriber.id}"


def look_up(settings: Settings, subscriber: SubscriberRow, transport: Transport) -> Address:
    """Read a configured subscriber's address and secrets, or raise `Lacking`."""
    if subscriber.transport == "github":
        if settings.alerts.github_comments and not settings.github.token:
            raise Lacking("alerts.github_comments needs github.token; set COMPILEWATCH_GITHUB__TOKEN")
        return Address(subscriber.target, [])
    entries = list(entries_of(settings, subscriber).values())
    if not entries:
        raise Lacking("its [[subscription]] is not in this configuration; give --config")
    named = (name for each in entries for name in (each.target_env, each.secret_env) if name)
    values = {name: os.environ.get(name, "").strip() for name in named}
    if subscriber.transport == "email":
        _require_mail_server(settings)
    if unset := [name for name, value in values.items() if not value]:
        which = f"variable {unset[0]} is" if len(unset) == 1 else f"variables {', '.join(unset)} are"
        raise Lacking(f"the {which} not set")
    first = entries[0]
    try:
        target = transport.spelling(first.target or values[first.target_env or ""])
    except CompilewatchError:
        # The refusal itself may quote the value.
        holder = f"the variable {first.target_env}" if first.target_env else "its target"
        raise Lacking(f"{holder} must hold {_TARGETS[first.transport]}") from None
    secrets = [each.secret.get_secret_value() for each in entries if each.secret]
    for name in (each.secret_env for each in entries if each.secret_env):
        if not is_signing_secret(values[name]):
            raise Lacking(f"the variable {name} must hold {SECRET_FORM}")
        secrets.append(values[name])
    return Address(target, list(dict.fromkeys(secrets)))


def _require_mail_server(settings: Settings) -> None:
    smtp = settings.alerts.smtp
    if not smtp.host:
        raise Lacking("alerts.smtp.host is not set")
    if smtp.username and not smtp.password:
        raise Lacking("alerts.smtp.username needs a password; set COMPILEWATCH_ALERTS__SMTP__PASSWORD")
