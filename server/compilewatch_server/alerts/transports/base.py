"""What every way of delivering has in common."""

import contextlib
import re
from abc import ABC, abstractmethod
from collections.abc import Container
from datetime import datetime, timedelta
from http import HTTPStatus
from ipaddress import ip_address
from typing import ClassVar, NamedTuple

import requests

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import Settings
from compilewatch_server.alerts.guard import ANYWHERE, Guard, guarded, is_allowed
from compilewatch_server.db.engine import Database
from compilewatch_server.db.models import now

_NOT_PUBLIC = "the address is not public, and alerts.allow_networks does not allow it"
_NOWHERE = re.compile(r"https?://(?:0\.0\.0\.0|\[::\]|::)(?::\d+)?(?![\w.:])")
_LONGEST_PAUSE = 24 * 3600


class OutgoingMessage(NamedTuple):
    id: str
    type: str
    subject: str
    body: str
    created_at: datetime
    target: str
    subscriber_key: str | None
    """None for a configured subscriber, which no link can manage."""
    secrets: list[str]


class DeliveryError(Exception):
    """A failed attempt. Anyone may read its text, so it names no address and quotes no receiver."""

    def __init__(self, reason: str, until: datetime | None = None) -> None:
        super().__init__(reason)
        self.until = until
        """The receiver wants nothing more before this."""


class PermanentDeliveryError(DeliveryError):
    """A failure that trying the same message again would not mend."""


class ReceiverGone(PermanentDeliveryError):
    """The receiver wants no more messages."""


class Transport(ABC):
    at_once: ClassVar[int] = 100
    """How many of its deliveries one process may have under way."""
    is_operators_choice: ClassVar[bool] = False
    """Whether the operator chose the server that it connects to, which may then be on any network."""

    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._all_settings = database, settings
        self._settings = settings.alerts
        self._networks = ANYWHERE if self.is_operators_choice else settings.alerts.allow_networks
        """The networks that it may connect to, besides public ones."""

    @property
    def is_configured(self) -> bool:
        return True

    def parse(self, target: str) -> str:
        """Check that a typed target can be sent to from here, and return its one spelling."""
        return self.spelling(target)

    def spelling(self, target: str) -> str:
        """Validate a typed target and return its one spelling, without touching the network."""
        raise CompilewatchError("this cannot be subscribed to")

    def deliver(self, message: OutgoingMessage, seconds: float) -> None:
        """Send a message within `seconds`, or raise `DeliveryError`."""
        with guarded(self._networks, seconds) as guard:
            try:
                self._send(message, guard)
            except (DeliveryError, OSError) as error:
                if guard.has_refused and not guard.sockets:
                    raise PermanentDeliveryError(_NOT_PUBLIC) from error
                if guard.is_expired:
                    raise DeliveryError(f"no answer within {self._settings.timeout:g} seconds") from error
                if isinstance(error, DeliveryError):
                    raise
                raise DeliveryError(f"the connection failed ({type(error).__name__})") from error

    @abstractmethod
    def _send(self, message: OutgoingMessage, guard: Guard) -> None: ...

    def _refuse_private(self, host: str) -> None:
        """Refuse a literal private address early. The guard still decides at each connection."""
        with contextlib.suppress(ValueError):
            if not is_allowed(ip_address(host.strip("[]")), self._networks):
                raise CompilewatchError(_NOT_PUBLIC)


def no_public_url(site: str) -> str | None:
    """Say what is wrong, if links would lead to the address that stands for every interface."""
    if _NOWHERE.match(site):
        return f"its links would lead to {site}, since the operator has not set public_url"
    return None


def with_public_links(body: str, site: str) -> str:
    """Point the links of a message that was written before `public_url` was set at the site, or refuse it."""
    if problem := no_public_url(site):
        raise DeliveryError(problem)
    return _NOWHERE.sub(lambda _: site, body)


def check_status(response: requests.Response, gone: Container[int] = (HTTPStatus.GONE,)) -> None:
    """Raise unless the receiver took the message. The statuses in `gone` stop its subscriptions."""
    status, pause = response.status_code, response.headers.get("retry-after", "")
    if status in gone:
        raise ReceiverGone(f"the receiver answered {status}")
    if not HTTPStatus.OK <= status < HTTPStatus.MULTIPLE_CHOICES:
        until = now() + timedelta(seconds=min(float(pause), _LONGEST_PAUSE)) if pause.isdecimal() else None
        remark = "; redirects are not followed" if response.is_redirect else ""
        raise DeliveryError(f"the receiver answered {status}{remark}", until)
