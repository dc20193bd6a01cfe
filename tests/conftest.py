import gc
import os
import shutil

import pytest
from fastapi.testclient import TestClient
from hypothesis import settings as hypothesis_settings
from playwright.sync_api import expect, sync_playwright
from pydantic import SecretStr

from compilewatch_common.settings import load_settings
from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from compilewatch_server.db.engine import Database
from compilewatch_server.store import tokens
from tests.support import wheels
from tests.support.services import Postgres

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")
expect.set_options(timeout=60_000)  # It only stops a hang.
_SLOW_FIXTURES = {"postgres", "redis", "browser", "torch_wheel"}


@pytest.fixture(autouse=True, scope="session")
def own_environment(tmp_path_factory):
    """No test reads the developer's settings or writes to their data folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("COMPILEWATCH_")]:
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("xdg")))
        # A closed loopback port, so that no default leads a test to the real GitHub.
        patch.setenv("COMPILEWATCH_GITHUB__API_URL", "http://127.0.0.1:1")
        # They take minutes on real torch, and would be counted among a stand-in's runs.
        patch.setenv("COMPILEWATCH_EXPLANATIONS__AUTOMATIC", "false")
        patch.setenv("COMPILEWATCH_VARIANTS__AUTOMATIC", "false")
        yield


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "database(name, scenario=None): runs on this database, and on the other only as a scenario"
    )
    # At Python's default, a sixth of the server tests' time goes to collecting garbage.
    gc.set_threshold(50_000)


def pytest_addoption(parser):
    parser.addoption(
        "--fast", action="store_true", help="Leave out what needs PostgreSQL, Redis, Chromium or torch."
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Side by side, a file stays in one process, as do the tests that share a warm torch. Those go first."""
    for item in items:
        group = (
            "harness" if item.path.parent.name == "harness" else f"{item.path.parent.name}.{item.path.stem}"
        )
        item.add_marker(pytest.mark.xdist_group(group))
    items.sort(key=lambda item: (item.path.parent.name != "harness", item.path.parent.name != "system"))
    if config.getoption("--fast"):
        config.hook.pytest_deselected(items=list(filter(_needs_more, items)))
        items[:] = [item for item in items if not _needs_more(item)]


def _needs_more(item):
    """Whether the test needs more than Python, SQLite and git."""
    dialect = item.callspec.params.get("dialect") if hasattr(item, "callspec") else None
    is_marked = any(item.get_closest_marker(name) for name in ("torch", "services"))
    return dialect == "postgresql" or is_marked or bool(_SLOW_FIXTURES.intersection(item.fixturenames))


def pytest_generate_tests(metafunc):
    """A test that uses a database runs on both, unless it is marked or drives a browser."""
    if "dialect" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("database")
        usual = ["sqlite"] if "browser" in metafunc.fixturenames else ["sqlite", "postgresql"]
        dialects = list(marker.args if marker else usual)
        if marker and "scenario" in marker.kwargs:
            dialects.append(pytest.param(marker.kwargs["scenario"], marks=pytest.mark.scenario))
        metafunc.parametrize("dialect", dialects)


@pytest.fixture(scope="session")
def postgres():
    """Shared, so not to be killed. A test that kills one starts its own."""
    with Postgres() as server:
        yield server


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("template")
    Database(folder).engine.dispose()
    return folder / "compilewatch.db"


@pytest.fixture(scope="session")
def postgresql_template(postgres, tmp_path_factory):
    url = postgres.new_database()
    Database(tmp_path_factory.mktemp("template"), url).engine.dispose()
    return url


@pytest.fixture
def postgresql_url(postgres, postgresql_template):
    """A database with every table and no rows."""
    url = postgres.new_database(postgresql_template)
    yield url
    postgres.drop_database(url)


@pytest.fixture
def plain_settings(tmp_path):
    """For what needs no database."""
    (tmp_path / "bugs").mkdir()
    return load_settings(data=tmp_path / "data", catalog=[tmp_path / "bugs"], channel=[])


@pytest.fixture
def settings(plain_settings, dialect, request):
    if dialect == "postgresql":
        plain_settings.database = SecretStr(request.getfixturevalue("postgresql_url"))
    else:
        plain_settings.data.mkdir()
        shutil.copy(request.getfixturevalue("sqlite_template"), plain_settings.data)
    return plain_settings


@pytest.fixture
def service(settings):
    service = Service(settings)
    yield service
    service.stop()
    service.database.engine.dispose()


@pytest.fixture
def client(service):
    return TestClient(create_app(service.web))


@pytest.fixture
def token(service):
    with service.database.write() as session:
        return tokens.create(session, "tests")


@pytest.fixture
def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture(scope="session")
def torch_wheel():
    return wheels.real_torch_wheel()


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        installed = next(
            filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
        )
        yield playwright.chromium.launch(executable_path=installed, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """A page on which any console error fails the test."""
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
    assert [error for error in errors if "status of 4" not in error and "ERR_CONNECTION" not in error] == []
