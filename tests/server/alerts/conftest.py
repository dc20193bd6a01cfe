import signal
import socket
from ipaddress import ip_address

import pytest

from tests.server.alerts.tracker import Tracker
from tests.support.receivers import Mailbox, WebhookReceiver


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


@pytest.fixture
def tracker(tmp_path, time_machine, dialect, request):
    def new_database():
        if dialect == "sqlite":
            return None
        postgres = request.getfixturevalue("postgres")
        url = postgres.new_database(request.getfixturevalue("postgresql_template"))
        request.addfinalizer(lambda: postgres.drop_database(url))
        return url

    handler = signal.getsignal(signal.SIGTERM)  # `deliver` sets its own.
    with WebhookReceiver() as receiver:
        yield Tracker(tmp_path / "tracker", time_machine, receiver, new_database)
    signal.signal(signal.SIGTERM, handler)
