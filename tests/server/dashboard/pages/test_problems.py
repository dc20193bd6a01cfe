"""What the pages say when a build, the tracker or a history is in trouble."""

import pytest
from sqlalchemy import update

from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.models import BugRow, ChannelRow
from compilewatch_server.store import problems
from tests.support.factories import OTHER, report_worker, write_bug
from tests.support.pages import read, texts
from tests.support.scenes import stage


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"trouble": "blind", "reason": "a wrong sample passed"}, ("cannot see", "a wrong sample passed")),
        ({"trouble": "broken", "reason": OTHER, "build_error": OTHER}, ("PyTorch is broken", OTHER)),
    ],
)
def test_a_blind_or_broken_build_is_named_and_is_no_failed_install(client, service, fields, named):
    write_bug(service)
    stage(service, "nightly-cpu", {"bug": "F -"})
    stage(service, "nightly-cpu", {"bug": "- I"}, **fields)
    for path in ("/", "/operations", "/builds/nightly-cpu/nightly"):
        (banner,) = texts(read(client, path), ".banner.warning")
        assert all(text in banner for text in named), path
        assert "3.0.0.dev20260102" in banner or "builds" in path
    assert texts(read(client, "/operations"), "#broken tbody tr, a[href='#broken']") == ["0 Failed installs"]
    stage(service, "nightly-cpu", {"bug": "- F"})
    assert texts(read(client, "/operations"), "#problems p") == ["No problem is known."]
    assert not read(client, "/").select(".problem")


def test_every_problem_heads_operations_with_its_whole_cause(client, service):
    write_bug(service)
    stage(service, "release-cpu", {"bug": "P II"}, reason=f"{'long ' * 100}install")
    with service.database.write() as session:
        problems.report(session, "github_sync", "", "GitHub answered 401. Set `token` again.")
        report_worker(session, "gpu-1", ["cuda"], "", "no sandbox")
        session.execute(update(ChannelRow).values(problem=f"{'long ' * 100}index"))
        session.execute(update(BugRow).values(problem="KeyError: 'x'"))
    page = read(client, "/operations")
    assert page.select_one("#operations > *")["id"] == "problems"
    endings = (
        "long index.",
        "KeyError: 'x'. See the bug.",
        "Set token again.",
        "no sandbox.",
        "long install.",
    )
    for text, ending in zip(texts(page, "#problems p"), endings, strict=True):
        assert text.endswith(ending)
    assert "could not be assessed" in texts(read(client, "/"), ".problem")[0]


@pytest.mark.database("sqlite")
def test_runs_of_an_older_harness_stay_visible(client, service):
    write_bug(service)
    runs = stage(service, "release-cpu", {"bug": "FF PPP"}, harness_version=HARNESS_VERSION - 1)
    page = read(client, "/bugs/bug")
    assert texts(page, "#answer .sentence") == ["Fails on 2.1.0; fixed in 2.2.0."]
    assert texts(page, "#history td.fit") == ["pass older harness", "fail older harness"]
    assert "An older harness made this run" in client.get(f"/runs/{runs[0].id}").text


@pytest.mark.database("sqlite")
def test_a_first_failure_that_cannot_be_confirmed_says_what_is_missing(client, service):
    write_bug(service, reported_error=None)
    stage(service, "nightly-cpu", {"bug": "FIIII PPP"})
    (sentence,) = texts(read(client, "/bugs/bug"), "#answer .sentence")
    assert sentence.startswith("Fails on 3.0.0.dev20260101; passes on 3.0.0.dev20260102, but that is not")
    assert "can no longer be run" in sentence
    assert "another way" not in sentence
