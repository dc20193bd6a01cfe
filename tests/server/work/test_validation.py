"""What a worker posts is checked, and one bad result holds up no other."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from sqlalchemy import select

from compilewatch_common.fleet import HEARTBEAT_PATH, MAX_RESULTS, RESULTS_PATH
from compilewatch_server.db.models import RunRow, WorkerRow, now
from compilewatch_server.store import tokens
from tests.support.processes import eventually

OF_AN_OUTCOME = [
    ({"log": "x" * 200_001}, "log: longer than 200,000"),
    ({"reason": "a\0b"}, "reason: it holds a NUL"),
    ({"log": "\ud800"}, "log: "),
    ({"environment": {"packages": {"a\0": "1"}}}, "environment: it holds a NUL"),
    ({"environment": {"sandbox_gaps": ["x" * 60_000]}}, "environment: longer"),
    ({"environment": {"commit": "--upload-pack=x"}}, "its commit is no commit"),
    ({"verdict": "great"}, "verdict: literal error"),
    ({"verdict": "flaky"}, "cannot be flaky"),
    ({"verdict": "fail"}, "a failure has both"),
    ({"kind": "crash", "signature": "SIGSEGV"}, "a failure has both"),
    ({"layer": "dynamo"}, "only a failure"),
    ({"graphs": 2**31}, "out of range"),
    ({"timings": {"eager": -1}}, "timings: out of range"),
    ({"timings": {"eager": float("nan")}}, "timings: finite number"),
    ({"timings": {"peak_memory": 10**30}}, "timings: out of range"),
]
FAULTS = [
    ({"result": {"type": "outcome", "verdict": "pass"} | fault}, complaint)
    for fault, complaint in OF_AN_OUTCOME
] + [
    ({"finished_at": "2026-01-01T00:00:00"}, "finished_at: timezone aware"),
    ({"harness_version": 0}, "harness_version"),
    ({"result": {"verdict": "pass"}}, "result: union tag not found"),
    ({"result": {"type": "listing"}}, "not the result that was asked for"),
    (
        {"result": {"type": "varied", "report": {"verdict": "pass", "reason": ""}}},
        "not the result that was asked for",
    ),
]


def post(desk, results, path=RESULTS_PATH):
    body = json.dumps({"results": results} if path == RESULTS_PATH else results)
    return desk.client.post(path, content=body, headers={"Content-Type": "application/json"})


def test_a_bad_result_becomes_infra_and_its_neighbours_are_stored(desk):
    names = [f"bad{n:02}" for n in range(len(FAULTS))]
    desk.stock([*names, "good"])
    *bad, good = [result.model_dump(mode="json") for result in desk.results(desk.hand_out())]
    posted = [result | fault for result, (fault, _) in zip(bad, FAULTS, strict=True)]
    receipt = post(desk, [*posted, None, {"id": ["x"]}, good | {"id": "0" * 32}, good]).json()

    assert (receipt["stored"], receipt["ignored"], len(receipt["refused"])) == (1, 1, len(FAULTS) + 2)
    for n, (_, complaint) in enumerate(FAULTS):
        assert complaint in receipt["refused"][str(n)]
    assert desk.runs() == [*((name, "infra") for name in names), ("good", "pass")]


def test_requests_that_share_a_transaction_each_get_their_own_receipt(desk):
    desk.stock([f"x{n:02}" for n in range(12)])
    results = [result.model_dump(mode="json") for result in desk.results(desk.hand_out())]
    deliveries = [[*[None] * n, results[n], results[0]] for n in range(1, 12)]
    with ThreadPoolExecutor(len(deliveries)) as pool:
        with desk.service.database.write():
            futures = [pool.submit(desk.service.ledger.accept, each) for each in deliveries]
            eventually(lambda: all(future.running() for future in futures))
        receipts = [future.result() for future in futures]
    assert [len(receipt.refused) for receipt in receipts] == list(range(1, 12))
    assert sorted(receipt.stored for receipt in receipts) == [1] * 10 + [2]
    assert len(desk.runs()) == 12


def test_a_wrong_clock_does_not_move_a_run_out_of_its_job(desk):
    desk.stock("xyz")
    began = now()
    results = [result.model_dump(mode="json") for result in desk.results(desk.hand_out())]
    moments = [
        (began + timedelta(days=400)).isoformat(),
        "0001-01-01T00:00:00+23:00",
        "9999-12-31T23:59:59-23:00",
    ]
    posted = [result | {"finished_at": moment} for result, moment in zip(results, moments, strict=True)]
    assert post(desk, posted).json()["stored"] == 3
    assert all(began <= moment <= now() for (moment,) in desk.rows(select(RunRow.finished_at)))


def test_limits_and_odd_text(desk):
    assert post(desk, [{}] * (MAX_RESULTS + 1)).status_code == 422
    beat = {"worker": "a", "devices": ["cpu"], "machine": None, "slots": 1}
    for fault in ({"worker": "a b"}, {"slots": 10**30}, {"job": "\0"}):
        assert post(desk, beat | fault, HEARTBEAT_PATH).status_code == 422
    assert post(desk, beat | {"activity": "a\0\ud800\x1b" + "b" * 999}, HEARTBEAT_PATH).status_code == 200
    assert desk.rows(select(WorkerRow.activity)) == [("a   " + "b" * 296,)]


def test_only_a_workers_token_is_taken_and_it_opens_nothing_else(desk, bearer):
    with desk.service.database.write() as session:
        own = {"Authorization": f"Bearer {tokens.create(session, 'gpu box', scopes=['worker'])}"}
    strangers = [{"Authorization": text} for text in ("", "Bearer wrong", "Bearer caf\xe9".encode("latin-1"))]
    answers = [
        desk.client.post(RESULTS_PATH, json={"results": []}, headers=h) for h in (own, bearer, *strangers)
    ]
    assert [answer.status_code for answer in answers] == [200, 403, 401, 401, 401]
    assert desk.client.post("/api/v1/bugs", json={"report": "import torch"}).status_code == 401
    assert RESULTS_PATH not in desk.client.get("/api/v1/openapi.json").json()["paths"]
