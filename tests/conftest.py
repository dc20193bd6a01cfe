import os
import shutil

import pytest
from hypothesis import settings as hypothesis_settings
from playwright.sync_api import expect, sync_playwright

from compilewatch_common.settings import load_settings
from tests.support import wheels

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")
expect.set_options(timeout=60_000)  # It only stops a hang.


@pytest.fixture(autouse=True, scope="session")
def own_environment(tmp_path_factory):
    """No test reads the developer's settings or writes to their data folder."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("COMPILEWATCH_")]:
            patch.delenv(name)
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("xdg")))
        # A closed loopback port, so that no default leads a test to the real GitHub.
        patch.setenv("COMPILEWATCH_GITHUB__API_URL", "http://127.0.0.1:1")
        yield


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "bugs").mkdir()
    return load_settings(data=tmp_path / "data", catalog=[tmp_path / "bugs"], channel=[])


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
