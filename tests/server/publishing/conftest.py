import contextlib
from types import SimpleNamespace

import pytest
from fastapi.testclient import TestClient

from compilewatch_common.explanations import Explanation
from compilewatch_common.outcomes import Environment
from compilewatch_common.settings import load_settings
from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from compilewatch_server.publishing.site import publish
from tests.support.factories import CODE, list_builds, store_explanation, write_bug
from tests.support.scenes import stage, stage_at_random, versions
from tests.support.static_site import SUBFOLDER, file_server

NASTY = '<script>alert("x")</script> & <a href="/nowhere">Straße</a> `code`'


@pytest.fixture
def host(tmp_path):
    """A plain file server: the folder of a site on it, and that folder's address."""
    with file_server(tmp_path / "www") as url:
        yield SimpleNamespace(folder=tmp_path / "www" / SUBFOLDER, url=url)


@pytest.fixture
def published(service, host):
    """Publishes the database as it now is, and returns the report."""
    service.settings.public_url = host.url
    return lambda **options: publish(service.web, host.folder, **options)


@pytest.fixture(scope="package")
def rich(tmp_path_factory):
    """A published site with several pages of bugs and of builds, beside a client of its server."""
    home = tmp_path_factory.mktemp("rich")
    (home / "bugs").mkdir()
    with file_server(home / "www") as url:
        settings = load_settings(data=home / "data", catalog=[home / "bugs"], channel=[], public_url=url)
        with contextlib.closing(Service(settings)) as service:
            _fill(service)
            publish(service.web, home / "www" / SUBFOLDER)
            client = TestClient(create_app(service.web))
            yield SimpleNamespace(folder=home / "www" / SUBFOLDER, url=url, client=client, service=service)


def _fill(service):
    stage_at_random(service, seed=7, bugs=48, builds=5)
    labels = ["area: reductions", "<b>odd</b> label"]
    write_bug(service, "nasty", CODE + f"# {NASTY}\n", title=NASTY, labels=labels, upstream="other/repo#77")
    write_bug(service, "long", title="A long history", labels=["area: views"])
    working = [f"work{number}" for number in range(6)]
    for name in (*working, "edited", "removed"):
        write_bug(service, name, labels=["area: views"], reported_kind="error")
    # Five bugs slow down together, and one alone.
    counts = dict.fromkeys(working, "PPP600 PPP600 PPP660 PPP660 PPP660")
    counts["work5"] = "PPP900 PPP900 PPP905 PPP905 PPP700"
    later = Environment(compiler="g++ 12", packages={"sympy": "1.14"})
    stage(service, "nightly-cpu", counts, environment=later)
    stage(service, "nightly-cpu", {"long": " ".join(["FFF"] * 3 + ["F"] * 24 + ["FFF", "PPP", "PPP", "P"])})
    stage(
        service,
        "release-cpu",
        dict.fromkeys(("nasty", "edited", "removed"), "FFF PPP PPP FFF FFF"),
        log=NASTY,
    )
    list_builds(service, versions("release-cpu", 6), "release-cpu")
    found = Explanation(
        verdict="fail", kind="error", reason=NASTY, repro=CODE, reduced=True, operators=["sin"]
    )
    store_explanation(service, "2.5.0", found, "nasty", "release-cpu")
    write_bug(service, "edited", CODE + "print(2)\n")
    stage(service, "release-cpu", {"edited": "- - - PPP FFF -"})
    (service.settings.own_catalog / "removed.py").unlink()
    service.catalog.refresh()
