import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient
from pydantic import SecretStr
from sqlalchemy import select

from compilewatch_server.app.service import Service
from compilewatch_server.app.site import create_app
from compilewatch_server.db.models import ChangeRow
from compilewatch_server.store import tokens
from compilewatch_server.web.dependencies import Reader
from tests.support.services import Postgres

sqlite_only = pytest.mark.database("sqlite")
PROBLEM = "application/problem+json"


@pytest.fixture
def worker(service):
    with service.database.write() as session:
        return {"Authorization": f"Bearer {tokens.create(session, 'worker', ['worker'])}"}


@sqlite_only
def test_the_rate_is_limited_for_each_client_but_not_for_workers(service, worker):
    service.settings.api.requests_per_minute = 2
    app = create_app(service.web)

    def statuses(*hosts):
        return [TestClient(app, client=(host, 1)).get("/api/v1/overview").status_code for host in hosts]

    assert statuses("192.0.2.1", "192.0.2.1", "::ffff:192.0.2.1", "192.0.2.2") == [200, 200, 429, 200]
    assert statuses("2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:1::1") == [200, 200, 429, 200]
    client = TestClient(app, client=("192.0.2.1", 1))
    refusal = client.get("/api/v1/bugs", headers={"Origin": "https://elsewhere.example"})
    assert (refusal.headers["content-type"], refusal.headers["access-control-allow-origin"]) == (PROBLEM, "*")
    assert 1 <= int(refusal.headers["retry-after"]) <= 60
    assert "retry-after" in client.get("/").headers
    assert [client.get(path).status_code for path in ("/healthz", "/static/icon.svg")] == [200, 200]
    posts = [client.post("/api/v1/fleet/results", json={"results": []}, headers=h) for h in (worker, {})]
    assert [post.status_code for post in posts] == [200, 429]


@sqlite_only
def test_a_large_body_is_refused_unless_a_worker_sends_it(service, client, bearer, worker):
    service.settings.api.max_body = 1000
    body, kind = json.dumps({"results": []}).encode() + b" " * 1000, {"Content-Type": "application/json"}
    for path in ("/api/v1/bugs", "/api/v1/fleet/results"):
        for content in (body, iter([body])):
            refusal = client.post(path, content=content, headers=bearer | kind)
            assert (refusal.status_code, refusal.headers["content-type"]) == (413, PROBLEM)
    assert client.post("/api/v1/fleet/results", content=body, headers=worker | kind).status_code == 200


@sqlite_only
def test_forms_from_other_sites_are_refused(service, client):
    service.settings.public_url = "https://watch.example"
    cases = [
        ({}, 200),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://a-proxy.example"}, 200),
        ({"Origin": "http://testserver"}, 200),
        ({"Origin": "https://watch.example"}, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Origin": "http://testserver"}, 403),
        ({"Origin": "http://testserver.example"}, 403),
        ({"Origin": "null"}, 403),
    ]
    assert [(h, client.post("/known", data={"text": "x"}, headers=h).status_code) for h, _ in cases] == cases
    foreign = {"Sec-Fetch-Site": "cross-site"}
    assert client.get("/", headers=foreign).status_code == 200
    assert client.post("/unsubscribe/absent", headers=foreign).status_code != 403


def test_text_that_cannot_be_stored_is_refused_however_it_is_sent(client, bearer):
    def as_json(content):
        return client.post("/api/v1/known", content=content, headers={"Content-Type": "application/json"})

    multipart = b'--b\r\nContent-Disposition: form-data; name="text"\r\n\r\n\0\r\n--b--\r\n'
    parts = {"Content-Type": "multipart/form-data; boundary=b"}
    refused = [
        client.get("/bugs/a%00"),
        client.get("/api/v1/bugs?q=%00"),
        client.post("/known", data={"text": "a\0"}),
        client.post("/known", content=multipart, headers=parts),
        as_json(rb'{"text": "\ud800"}'),
        as_json(rb'{"text": "a", "more": [{"\u0000": 1}]}'),
        as_json('{"text": "\\u0000"}'.encode("utf-16")),
    ]
    assert [(each.status_code, "NUL" in each.text) for each in refused] == [(422, True)] * len(refused)
    assert as_json(rb'{"text": "\\u0000 \ud83d\ude00"}').status_code == 200
    assert as_json(b"[" * 100_000).status_code == 400


def test_no_route_fails_on_a_huge_number(client, token, bearer, fixed_bug):
    @client.app.get("/api/v1/careless/{number}")
    def careless(session: Reader, number: int) -> None:
        session.execute(select(ChangeRow).filter_by(id=number))

    assert client.get(f"/api/v1/careless/{10**30}").status_code == 422
    failed = []
    for route in iter_route_contexts(client.app.routes):
        for method in route.methods or ():
            for huge in (str(2**63), "9" * 5000):
                path = re.sub(r"\{\w+\}", huge, route.path.replace("{bug_id}", "pt183370"))
                query = dict.fromkeys(("page", "cursor", "torch", "base", "head", "build", "change"), huge)
                form = {"token": token, "good": huge, "bad": huge, "text": huge} if method == "POST" else None
                if client.request(method, path, params=query, data=form, headers=bearer).status_code >= 500:
                    failed.append(route.path)
    assert failed == []


@pytest.mark.database("postgresql")
def test_a_crowd_larger_than_the_connection_pool_is_served(site):
    with httpx.Client(timeout=300, limits=httpx.Limits()) as client, ThreadPoolExecutor(150) as threads:
        answers = threads.map(client.get, [f"{site}/api/v1/changes"] * 150)
        assert {answer.status_code for answer in answers} == {200}


def test_a_database_that_is_down_gives_503_until_it_is_back(plain_settings):
    with Postgres() as postgres:
        plain_settings.database = SecretStr(postgres.new_database())
        service = Service(plain_settings)
        client = TestClient(create_app(service.web))
        postgres.kill()
        answers = [client.get(path) for path in ("/api/v1/bugs", "/healthz", "/")]
        answers.append(client.post("/api/v1/fleet/results", json={"results": []}))
        assert [(each.status_code, each.headers["retry-after"]) for each in answers] == [(503, "5")] * 4
        assert not any(str(postgres.port) in each.text for each in answers)
        postgres.start()
        assert client.get("/api/v1/bugs").status_code == 200
        service.database.engine.dispose()
