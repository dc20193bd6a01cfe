"""Chat services, through Apprise."""

import logging
import re
from http import HTTPStatus

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, OverflowMode

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.alerts.guard import Guard
from compilewatch_server.alerts.transports.base import DeliveryError, OutgoingMessage, Transport, check_status

# These speak only HTTP, through requests and in the calling thread, so the guard sees all that they do.
SCHEMES = (
    "slack discord tgram gchat workflows zulip mmost mmosts rocket rockets ntfy ntfys json jsons".split()
)
# Others make Apprise read a file or a URL (`template`, `attach`), ping people, or skip TLS checks.
PARAMETERS = "to channel thread topic mode token key api-version sp sv sig".split()

_PARAMETER = re.compile(rf"({'|'.join(PARAMETERS)})=[^;?]*")
# What starts a mention, a Slack command or a disguised link.
_MARKUP = re.compile(r"[@<]|\](?=\()")

# Its messages quote URLs, which hold secrets. `disabled` is cleared by any later `dictConfig`.
logging.getLogger("apprise").addFilter(lambda record: False)


class ChatTransport(Transport):
    def spelling(self, target: str) -> str:
        self._refuse_private(_plugin(target).host or "")
        return target

    def _send(self, message: OutgoingMessage, guard: Guard) -> None:
        plugin = _plugin(message.target)
        plugin.overflow_mode = OverflowMode.TRUNCATE
        # With no time limit of its own, Apprise stays in this thread.
        sender = Apprise(plugin, asset=plugin.asset)
        if not sender.notify(inert(message.body), inert(message.subject), body_format=NotifyFormat.TEXT):
            if guard.response is not None:
                # A chat service answers 404 for a webhook that was deleted.
                check_status(guard.response, gone=(HTTPStatus.NOT_FOUND, HTTPStatus.GONE))
            raise DeliveryError("the chat service did not take the message")


def inert(text: str) -> str:
    return _MARKUP.sub("\\g<0>\u200b", text)


def _plugin(url: str) -> NotifyBase:
    """Build the Apprise plugin for a target, which may also be a service's own https URL."""
    unknown = CompilewatchError(f"a chat target must be an Apprise URL of one of: {', '.join(SCHEMES)}")
    place, _, query = url.partition("?")
    if place.partition("://")[0] not in (*SCHEMES, "https") or re.search(r"\s", url):
        raise unknown
    if not all(_PARAMETER.fullmatch(part) for part in query.split("&") if part):
        raise CompilewatchError(f"a chat target may have only these parameters: {', '.join(PARAMETERS)}")
    asset = AppriseAsset(
        async_mode=False, service_timeout=0, allow_templates=False, image_url_mask="", image_url_logo=""
    )
    plugin = Apprise.instantiate(url, asset=asset)
    if plugin is None or set(plugin.schemas()).isdisjoint(SCHEMES):  # type: ignore[no-untyped-call]
        raise unknown
    return plugin
