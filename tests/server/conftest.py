import socket
import threading

import pytest
import uvicorn

from compilewatch_common.settings.tables import AlertSettings
from compilewatch_server.app.site import create_app
from tests.support.factories import store_history, write_bug
from tests.support.processes import eventually
from tests.support.receivers import WebhookReceiver


@pytest.fixture
def fixed_bug(service):
    """Its id and versions are those of the OpenAPI examples. It has two final changes."""
    path = write_bug(service, "pt183370", title="Lowering fails", upstream="pytorch/pytorch#183370")
    history = {"2.9.0": "PPPPPP", "2.10.0": "FFF", "2.11.0": "FFF", "2.12.0": "PPPPPP"}
    store_history(service, history, bug="pt183370", channel="release-cpu")
    return path


@pytest.fixture
def site(service):
    """The address of a real server that runs no background work, and so sends no alert."""
    server = uvicorn.Server(uvicorn.Config(create_app(service.web), log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        eventually(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def configure(service):
    def change(**values):
        service.settings.alerts = AlertSettings(**dict(service.settings.alerts) | values)

    return change


@pytest.fixture
def hook(configure):
    with WebhookReceiver() as receiver:
        configure(**receiver.settings)
        yield receiver
