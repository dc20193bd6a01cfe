"""The guard that keeps a delivery to public addresses, and to its deadline.

The check is an audit hook on `socket.connect`. It sees the address that is really being connected to,
whichever library asks, so neither a name's spelling nor a second DNS answer gets past it.
"""

import contextlib
import os
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import Any

import requests

Network = IPv4Network | IPv6Network

ANYWHERE = (IPv4Network("0.0.0.0/0"), IPv6Network("::/0"))
_MAX_ANSWER_BYTES = 1_000_000
_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
# Python's own table gained some of these only in later patch releases.
_SPECIAL: tuple[Network, ...] = (
    *map(IPv4Network, ("192.0.0.0/24", "192.88.99.0/24")),
    *map(IPv6Network, ("2002::/16", "3fff::/20")),
)


def is_allowed(address: IPv4Address | IPv6Address, allowed: Sequence[Network] = ()) -> bool:
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        address = IPv4Address(address.packed[-4:])
    if any(address in network for network in allowed):
        return True
    is_unicast = address in _GLOBAL_UNICAST if address.version == 6 else not address.is_multicast
    return is_unicast and address.is_global and not any(address in network for network in _SPECIAL)


@dataclass
class Guard:
    allowed: Sequence[Network]
    is_expired: bool = False
    has_refused: bool = False
    sockets: list[socket.socket] = field(default_factory=list)
    response: requests.Response | None = None
    """The latest response, for a library that does not hand it back."""

    def admit(self, connection: socket.socket, address: Any) -> None:
        if not self._allows(address):
            self.has_refused = True
            raise PermissionError("the address is not public")
        # A copy, since TLS takes the original's descriptor away.
        self.sockets.append(connection.dup())
        if self.is_expired:
            raise TimeoutError

    def expire(self) -> None:
        """Cut every connection. A timeout on each read would not stop a receiver that trickles bytes."""
        self.is_expired = True
        for connection in self.sockets:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _allows(self, address: Any) -> bool:
        try:
            return is_allowed(ip_address(str(address[0])), self.allowed)
        except ValueError:
            return False  # A name, which would be resolved after this check.


_current: ContextVar[Guard | None] = ContextVar("guard", default=None)


@contextlib.contextmanager
def guarded(allowed: Sequence[Network], seconds: float) -> Iterator[Guard]:
    """Confine this thread's connections to public and `allowed` addresses, and cut them after `seconds`."""
    _install()
    guard = Guard(allowed, is_expired=seconds <= 0)
    timer = threading.Timer(seconds, guard.expire)
    timer.daemon = True
    timer.start()
    token = _current.set(guard)
    try:
        yield guard
    finally:
        _current.reset(token)
        timer.cancel()
        timer.join()
        for connection in guard.sockets:
            connection.close()


class _Session(requests.Session):
    """A session that, under a guard, follows no redirect and uses no .netrc or proxy."""

    def __init__(self) -> None:
        super().__init__()
        self._guard = _current.get()
        self.trust_env = self._guard is None

    def get_redirect_target(self, resp: requests.Response) -> str | None:
        return None if self._guard else super().get_redirect_target(resp)

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        if self._guard is None:
            return super().send(request, **options)
        fixed: dict[str, Any] = {"stream": True, "verify": os.environ.get("REQUESTS_CA_BUNDLE") or True}
        response = self._guard.response = super().send(request, **options | fixed)
        if not options.get("stream"):
            with response:
                response._content = response.raw.read(_MAX_ANSWER_BYTES, decode_content=True)
        return response


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "socket.connect" and (guard := _current.get()):
        guard.admit(*arguments)


@cache
def _install() -> None:
    sys.addaudithook(_audit)
    # Apprise calls `requests.post`, which takes no session and makes its own through this name.
    requests.sessions.Session = _Session  # type: ignore[misc]
