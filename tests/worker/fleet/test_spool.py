"""Results wait on the worker's disk until the server has them."""

import io
import json
import threading
import uuid

import pytest
import requests

from compilewatch_common.fleet import HEARTBEAT_PATH, Heartbeat
from compilewatch_common.http import Api
from compilewatch_common.outcomes import Outcome
from compilewatch_common.tasks import Listing, Reply
from compilewatch_worker.fleet.server_client import ServerClient
from compilewatch_worker.fleet.spool import Spool
from tests.server.work.conftest import Desk
from tests.server.work.rig import filled, small_disk
from tests.support.factories import FINDINGS


def result(**fields):
    return Reply(id=uuid.uuid4().hex, result=Outcome(verdict="pass", **fields))


def server_client(answer, spool):
    """`answer` is given each request's path and body, and returns a status and a body."""

    class Server(requests.adapters.HTTPAdapter):
        def send(self, request, **_):
            response = requests.Response()
            response.status_code, body = answer(request.path_url, request.body)
            response.raw = io.BytesIO(body)
            return response

    client = Api("http://server", 1)
    client.mount("http://", Server())
    return ServerClient(
        client, spool, Heartbeat(worker="a", devices=["cpu"], machine=None, slots=1), threading.Event()
    )


def test_workers_that_share_a_folder_keep_apart_and_inherit_from_the_dead(tmp_path):
    first, second, kept = Spool(tmp_path), Spool(tmp_path), result()
    first.put(kept)
    second.tend()
    assert (len(first), len(second)) == (1, 0)

    (first.folder / "damaged.json").write_text('{"id": "cut sh')
    first.close()
    second.tend()
    assert list(second.batch()) == [kept.id]
    assert [path.name for path in (tmp_path / "refused").iterdir()] == ["damaged.json"]
    second.close()
    restarted = Spool(tmp_path)
    assert restarted.folder in (first.folder, second.folder)
    assert Reply.model_validate_json(restarted.batch()[kept.id]) == kept


def test_a_result_for_which_the_disk_has_no_room_waits_in_memory(tmp_path):
    with small_disk(tmp_path / "disk", 1) as disk:
        spool, kept = Spool(disk), result()
        with filled(disk):
            spool.put(kept)
            assert (list(spool.batch()), list(disk.glob("*/*.json"))) == ([kept.id], [])
        spool.tend()
        spool.close()
        assert list(Spool(disk).batch()) == [kept.id]


def test_the_longest_and_oddest_honest_results_are_stored(service, client, tmp_path):
    desk = Desk(service, client)
    desk.stock("xyz")
    spool, text = Spool(tmp_path / "spool"), "first\0\ud800" + "\x01" * 500_000 + "last"
    for task in desk.hand_out().tasks:
        odd = Outcome(**FINDINGS["F"]).model_copy(update={"log": text, "reason": text, "signature": text})
        spool.put(Reply.to(task, odd))
    assert len(spool.batch()) == 1
    assert server_client(through(desk.client), spool).exchange()
    assert desk.runs() == [(bug, "fail") for bug in "xyz"]


def through(client):
    def relay(path, body):
        answer = client.post(path, content=body, headers={"Content-Type": "application/json"})
        return answer.status_code, answer.content

    return relay


@pytest.mark.parametrize("status", [200, 301, 401, 404, 429, 500, 502, 503])
def test_nothing_is_dropped_unless_the_server_has_it(tmp_path, status):
    spool = Spool(tmp_path)
    spool.put(result())
    carrier = server_client(lambda *_: (status, b"<p>A proxy's page</p>"), spool)
    assert not any(carrier.exchange() for _ in range(5))
    assert (len(spool), len(list(spool.folder.glob("*.json"))), carrier.is_welcome) == (1, 1, False)


@pytest.mark.parametrize("status", [413, 422, 500])
def test_a_result_that_the_server_chokes_on_holds_up_no_other(tmp_path, status):
    spool, results, stored = Spool(tmp_path), [result(), result(log="poison"), result()], []
    for each in results:
        spool.put(each)

    def server(path, body):
        if path == HEARTBEAT_PATH:
            return 200, b'{"may_run": false, "refusal": null, "interval": 15}'
        if b"poison" in body:
            return status, b""
        stored.extend(each["id"] for each in json.loads(body)["results"])
        return 200, b'{"stored": 1, "ignored": 0, "refused": {}}'

    assert server_client(server, spool).exchange()
    assert stored == [results[0].id, results[2].id]
    assert [path.stem for path in tmp_path.glob("*/*.json")] == [results[1].id]
    assert (tmp_path / "refused" / f"{results[1].id}.json").exists()


def test_a_large_result_outlasts_a_restart(tmp_path):
    spool, large = Spool(tmp_path), Reply(id="0" * 32, result=Listing(tests=["é" * 290] * 5000))
    spool.put(large)
    spool.close()
    [content] = Spool(tmp_path).batch().values()
    assert (len(content) > 2_000_000, Reply.model_validate_json(content)) == (True, large)
