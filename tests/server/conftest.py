import pytest
from fastapi.testclient import TestClient

from compilewatch_server import tokens
from compilewatch_server.service import Service
from compilewatch_server.web.app import create_app


@pytest.fixture
def service(settings):
    service = Service(settings)
    yield service
    service.stop()
    service.database.engine.dispose()


@pytest.fixture
def client(service):
    return TestClient(create_app(service))


@pytest.fixture
def token(service):
    with service.database.write() as session:
        return tokens.create(session, "tests")


@pytest.fixture
def bearer(token):
    return {"Authorization": f"Bearer {token}"}
