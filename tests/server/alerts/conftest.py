import socket
from ipaddress import ip_address

import pytest

from tests.support.receivers import Mailbox


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The only resolver. A name answers with its addresses in turn, and nothing resolves beyond loopback."""
    known, real = {}, socket.getaddrinfo

    def resolve(host, port, family=0, type=0, proto=0, flags=0):
        if answers := known.get(host) or known.get("*"):
            host = answers.pop(0) if len(answers) > 1 else answers[0]
        found = real(host, port, family, type, proto, flags | socket.AI_NUMERICHOST)
        for each in found:
            assert ip_address(each[-1][0].removeprefix("::ffff:")).is_loopback
        return found

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return known


@pytest.fixture
def mail(configure):
    with Mailbox() as mailbox:
        configure(**mailbox.settings)
        yield mailbox
