"""Canaries in a suite's source, logs, failures and explanations, looked for wherever a stranger can read."""

import gzip
import re

import pytest
from sqlalchemy import select

from compilewatch_common.explanations import Explanation
from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.settings.suites import SuiteSettings
from compilewatch_server.alerts import subscriptions
from compilewatch_server.checks.store import add_attempt
from compilewatch_server.db.models import BugRow, CheckItemRow
from compilewatch_server.operations.exporting import export_lines
from compilewatch_server.store.privacy import Viewer, read_as
from compilewatch_server.suites.plan import SuiteSync
from tests.server.alerts.story import NEW, OLD, RELEASES, deliver, publish, run
from tests.support.factories import FINDINGS, list_builds, store, store_explanation
from tests.support.receivers import Mailbox, WebhookReceiver
from tests.support.suites import list_tests, write_project

SIGNATURE = "ValueError at _inductor/ir.py:lower: canary cannot be lowered"
TESTS = [f"tests/test_secret.py::test_{name}" for name in ("a", "b", "c")]
SAID = {"reason": "it said CANARY", "log": "CANARY", "timings": {"compile": 7654321.0}}


@pytest.fixture
def tests(service, client, bearer, tmp_path):
    """Lists the tests of a suite, and returns their ids."""
    project = write_project(tmp_path / "tiny", test_secret="KEY = 'CANARY'\n")
    service.settings.suite = [SuiteSettings(name="tiny", project=str(project), models=["canary/model"])]
    publish(service, 1)
    list_tests(service, OLD, tests=TESTS, errors={"tests/test_x.py": "NameError: CANARY"}, pins=["canary==1"])
    with service.database.read() as session:
        return session.scalars(select(BugRow.id)).all()


def regress(service, tests):
    publish(service, 4)
    run(service, OLD, "P", *tests, **SAID)
    run(service, NEW, "F", *tests, signature=SIGNATURE, operators=["canary"], **SAID)


@pytest.fixture
def addresses(service, client, bearer, tests):
    """Gives the tests every sort of record, and lists the addresses from which a crawl starts."""
    regress(service, tests)
    first, models = tests[0], Environment(models={"canary/model": "a" * 40})
    explanation = Explanation(verdict="fail", reason="CANARY", repro="print('CANARY')")
    store_explanation(service, NEW, explanation, first, signature=SIGNATURE)
    client.post("/api/v1/bisections", json={"bug": first, "good": "2.3", "bad": "2.4"}, headers=bearer)
    for build in RELEASES[2:4]:
        store(service, build, "S", first, environment=models, **SAID)
    service.settings.channel = [list_builds(service, RELEASES[:4])]
    check = client.post("/api/v1/checks", json={"bugs": [first], "torch": NEW}, headers=bearer).json()["id"]
    with service.database.write() as session:
        failure = Outcome(**FINDINGS["F"] | SAID | {"signature": SIGNATURE})
        add_attempt(session, session.get_one(CheckItemRow, (check, first)), "1", failure, False)
    revision = client.get(f"/api/v1/bugs/{first}").json()["revision"]
    routes = [
        path for path, item in client.get("/api/v1/openapi.json").json()["paths"].items() if "get" in item
    ]
    values = {"bug_id": first, "suite": "tiny", "channel": "release", "version": NEW, "check_id": check}
    filled = [re.sub(r"{(\w+)}", lambda name: values.get(name[1], "1"), path) for path in routes]
    queries = ["", f"?suite=tiny&torch={NEW}&text={first}&base={OLD}&head={NEW}", "?suite=tiny&format=csv"]
    downloads = [
        f"/bugs/{first}/{revision}{end}" for end in (".py", ".tar.gz", "/cause.tar.gz", "/cause/repro.py")
    ]
    pages = ["/", "/?suite=tiny&group=1", "/suites", "/feed.atom", "/metrics", f"/checks/{check}"]
    return [*pages, *downloads, *(path + query for path in filled for query in queries)]


def with_a_canary(client, addresses, headers=None):
    """Follows every link, and lists the addresses whose answers hold a canary."""
    waiting, seen, found = list(addresses), set(), []
    while waiting:
        if (address := waiting.pop()) in seen:
            continue
        seen.add(address)
        answer = client.get(address, headers=headers)
        assert answer.status_code < 500, address
        is_packed = answer.headers["content-type"] == "application/gzip"
        text = (gzip.decompress(answer.content) if is_packed else answer.content).decode(errors="replace")
        found += [address] if "canary" in text.lower() or "7654321.0" in text else []
        links = re.findall(
            r'href="(/(?:bugs|runs|builds|bisections|changes|suites|api|triage|oper)[^"#]*)', text
        )
        waiting += [link.replace("&amp;", "&") for link in links if link.count("=") < 2]
    return found


def test_a_stranger_reads_names_and_verdicts_and_no_canary(client, addresses, tests):
    assert with_a_canary(client, addresses) == []
    assert [(each["test"], each["state"]) for each in client.get("/api/v1/suites/tiny").json()["tests"]] == [
        (name, "failing") for name in TESTS
    ]
    assert client.get(f"/api/v1/bugs/{tests[0]}").json()["withheld"]


@pytest.mark.database("sqlite")
@pytest.mark.parametrize("way", ["token", "public"])
def test_a_token_or_the_setting_opens_it_all(service, client, bearer, addresses, tests, way):
    service.settings.suite[0].public = way == "public"
    found = " ".join(with_a_canary(client, addresses, bearer if way == "token" else None))
    parts = [
        ".py",
        ".tar.gz",
        "/cause",
        "/runs/",
        "/history",
        "/changes",
        "/checks/",
        "/feed.atom",
        "/suites",
    ]
    assert [part for part in [*parts, "/bisections/", "/operations", "/known"] if part not in found] == []


def test_no_search_tells_a_stranger_whether_a_guess_is_right(service, client, bearer, tests):
    regress(service, tests)

    def matches(headers):
        guesses = ({"q": "canary"}, {"signature": SIGNATURE}, {"cause": SIGNATURE}, {"op": "canary"})
        lists = [
            client.get("/api/v1/bugs", params=each | {"suite": "tiny"}, headers=headers) for each in guesses
        ]
        lists.append(client.get("/api/v1/known", params={"text": SIGNATURE}, headers=headers))
        return [len(each.json()["items"]) for each in lists]

    assert (matches({}), matches(bearer)) == ([0] * 5, [3] * 5)
    assert len(client.get("/api/v1/bugs", params={"suite": "tiny", "q": "test_b"}).json()["items"]) == 1


@pytest.mark.database("sqlite")
def test_only_a_tokens_subscription_is_told_how_a_test_fails(service, client, bearer, tests):
    with WebhookReceiver() as hook, Mailbox() as mail:
        service.settings.alerts = type(service.settings.alerts)(**hook.settings, **mail.settings)
        hook.subscribe(client, bearer, label="suite: tiny")
        mail.subscribe(client, deliver=lambda: deliver(service))
        regress(service, tests)
        deliver(service)
        [letter] = mail.digests
        assert (tests[0] in letter.get_content(), "canary" in letter.get_content().lower()) == (True, False)
        assert {each["signature"] for each in hook.digests[0]["changes"]} == {SIGNATURE}

        service.settings.suite = []
        SuiteSync(service.database, service.settings).refresh()
        deliver(service)
        assert hook.payloads[-1]["data"]["reason"] == "The suite tiny has no tests any more."


def test_an_export_has_a_private_suite_only_if_asked(service, addresses):
    for is_asked in (False, True):
        with read_as(service.database.read(), Viewer.of(service.settings, is_asked)) as session:
            assert ("canary" in "".join(export_lines(session, "")).lower()) == is_asked


@pytest.mark.database("sqlite")
def test_a_browsers_key_only_reads_and_ends_with_its_token(service, client, token, tests):
    page = f"/bugs/{tests[0]}"
    assert client.post("/unlock", data={"token": "wrong", "to": page}).status_code == 401
    assert client.post("/unlock", data={"token": token, "to": "//elsewhere.invalid"}).url.path == "/suites"
    answer, [key] = client.post("/unlock", data={"token": token, "to": page}), client.cookies.values()
    assert ("CANARY" in answer.text, answer.headers["Cache-Control"]) == (True, "no-store")
    assert client.get("/api/v1/checks", headers={"Authorization": f"Bearer {key}"}).status_code == 401
    with service.database.write() as session:
        subscriptions.revoke_token(session, "tests")
    assert "CANARY" not in client.get(page).text
