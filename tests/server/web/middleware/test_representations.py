import csv
import io
from xml.etree import ElementTree

import pytest

from compilewatch_server.dashboard import badges
from compilewatch_server.dashboard.queries.bugs import Standing
from compilewatch_server.web.badges import BadgeText, badge
from tests.support.factories import list_builds, store, store_history, write_bug

pytestmark = pytest.mark.database("sqlite")

ELSEWHERE = {"Origin": "https://elsewhere.example"}


def test_an_unchanged_answer_is_not_sent_again(service, client):
    first = client.get("/api/v1/bugs")
    held = {"If-None-Match": f'"another", {first.headers["etag"]}'}
    again = client.get("/api/v1/bugs", headers=held | ELSEWHERE)
    assert (again.status_code, again.content, again.headers["etag"]) == (304, b"", first.headers["etag"])
    assert "ETag" in again.headers["access-control-expose-headers"]
    assert client.head("/api/v1/bugs").headers["etag"] == first.headers["etag"]
    assert client.get("/api/v1/bugs?format=csv", headers=held).status_code == 200
    write_bug(service)
    assert client.get("/api/v1/bugs", headers=held).status_code == 200


def test_other_sites_may_read_but_not_write(client):
    def preflight(method, header):
        asked = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": header}
        return client.options("/api/v1/bugs", headers=ELSEWHERE | asked).is_success

    assert preflight("GET", "if-none-match")
    assert not preflight("DELETE", "if-none-match")
    assert not preflight("GET", "authorization")
    answers = [client.get(path, headers=ELSEWHERE) for path in ("/api/v1/bugs", "/api/v1/absent", "/")]
    answers.append(client.post("/api/v1/bugs", headers=ELSEWHERE))
    assert [each.headers.get("access-control-allow-origin") for each in answers] == ["*", "*", None, None]
    assert all("default-src 'self';" in each.headers["content-security-policy"] for each in answers)


def test_a_refused_method_is_told_every_other(client):
    paths = ("/api/v1/bugs", "/api/v1/subscriptions/1", "/api/v1/candidates/1/approve", "/static/icon.svg")
    allowed = [client.put(path).headers["allow"] for path in paths]
    assert allowed == ["GET, HEAD, POST", "DELETE, GET, HEAD", "POST", "GET, HEAD"]


def test_csv_is_paged_under_one_header_and_holds_no_formula(service, client, fixed_bug):
    titles = ['=HYPERLINK("x")', " +1", "-1", "@SUM(A1)", "\t1", 'a;=1,"b"\n=2']
    for number, title in enumerate(titles):
        write_bug(service, f"b{number}", title=title, devices=["cuda"], tied_to="cuda", labels=["=1"])
    address, pages = "/api/v1/bugs?format=csv&limit=4", []
    while address:
        response = client.get(address)
        pages.append(list(csv.DictReader(io.StringIO(response.text, newline=""))))
        address = response.links.get("next", {}).get("url")
    rows = pages[0] + pages[1]
    assert [row["title"] for row in rows] == [*(f"'{t}" for t in titles[:5]), titles[5], "Lowering fails"]
    assert list(rows[0]) == list(rows[-1])
    assert (rows[0]["status.release-cpu"], rows[0]["labels"]) == ("", '["=1"]')
    assert (rows[-1]["status.release-cpu"], rows[-1]["standing.release-cpu.since"]) == ("fixed", "2.12.0")
    for path in ("bugs/pt183370/history", "builds", "changes", "events", "bisections", "candidates"):
        table = list(csv.reader(io.StringIO(client.get(f"/api/v1/{path}?format=csv").text)))
        assert len(table) == 1 + len(client.get(f"/api/v1/{path}").json()["items"])
    assert client.get("/api/v1/builds", headers={"Accept": "text/csv"}).text.startswith('"channel","version"')
    assert client.get("/api/v1/bugs?format=xml").json()["status"] == 422


def release(status, **fields):
    return Standing(status=status, **{"since": "2.9.0", "as_of": "2.10.0"} | fields)


def nightly(status, **fields):
    return Standing(status=status, **{"since": "2.9.0.dev1", "as_of": "2.11.0.dev1"} | fields)


@pytest.mark.parametrize(
    ("cpu", "cuda", "text"),
    [
        ([release("fixed"), nightly("fixed")], None, "fixed in 2.9.0"),
        ([release("never_reproduced"), nightly("fixed")], None, "fixed in 2.9.0.dev1"),
        ([release("fixed"), Standing()], None, "fixed in 2.9.0"),
        ([release("fixed"), nightly("failing")], None, "failing"),
        ([release("fixed"), nightly("flaky")], None, "flaky"),
        ([release("fixed"), nightly("unknown")], None, "unknown"),
        ([release("fixed"), nightly("fixed", fallback=True)], None, "passes by eager fallback"),
        ([release("failing"), nightly("fixed")], None, "failing; fixed in nightly"),
        ([release("failing"), nightly("fixed", fallback=True)], None, "failing"),
        ([release("failing"), nightly("fixed", as_of="2.10.0.dev1")], None, "failing"),
        ([release("failing"), nightly("fixed")], [release("failing")], "failing"),
        ([release("fixed")], [], "fixed in 2.9.0 on cpu"),
        ([release("fixed")], [release("fixed", since="2.10.0")], "fixed in 2.10.0"),
        ([release("never_reproduced")], None, "not reproduced"),
        ([], None, "unknown"),
    ],
)
def test_a_badge_says_fixed_only_where_nothing_says_otherwise(cpu, cuda, text):
    assert badges.of_standings({"cpu": cpu} | ({} if cuda is None else {"cuda": cuda})).text == text


def test_badges_for_a_bug_a_channel_and_a_version(service, client):
    def says(query):
        response = client.get(f"/api/v1/bugs/bug/badge.svg?{query}")
        assert response.headers["content-type"] == "image/svg+xml"
        return ElementTree.fromstring(response.text).get("aria-label")

    write_bug(service, devices=["cpu", "cuda"])
    store_history(service, {"2.3.0": "OO", "2.4.0": "FF", "2.5.1": "FF", "2.6.0": "EEE"})
    list_builds(service, ["2.6.0"], "release-cuda")
    expected = {
        "": "torch.compile: passes by eager fallback",
        "device=cuda": "torch.compile cuda: unknown",
        "channel=release-cuda": "release-cuda: unknown",
        "torch=2.3": "torch 2.3.0 cpu: fails differently",
        "torch=v2.5.0+cu121": "torch 2.5.0 cpu: fails (inferred)",
        "torch=2.6": "torch 2.6.0 cpu: passes by eager fallback",
    }
    assert {query: says(query) for query in expected} == expected
    store(service, "2.6.0", "F", channel="release-cuda")
    assert says("") == "torch.compile: failing"
    hostile = '"><script>alert(1)</script>'
    picture = ElementTree.fromstring(badge(hostile, BadgeText(hostile, "#000")).body)
    assert picture.get("aria-label") == f"{hostile}: {hostile}"
