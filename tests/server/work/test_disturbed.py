"""A sweep in which every part is killed in turn finds just what an undisturbed one does."""

import contextlib
import tempfile
from pathlib import Path

import httpx
import pytest
from sqlalchemy import select

from compilewatch_server.db.models import BuildRow, ChangeRow, JobRow, RunRow
from compilewatch_server.store import tokens
from tests.server.work.rig import Rig, filled, findings, kill, may_mount, small_disk
from tests.support import wheels
from tests.support.index import Index
from tests.support.processes import eventually
from tests.support.receivers import WebhookReceiver
from tests.support.services import Postgres, Redis

FAULTY, MENDED = "2.14.0.dev20260101", "2.14.0.dev20260102"
SINH = "import torch\ntorch.compile(torch.sinh)(torch.linspace(-1, 1, 32))\n"
# Its long log needs a new page of the database. It would be skipped if it could read its worker's token.
NOISY = """import glob, torch
print(open("/dev/urandom", "rb").read(10_000).hex())
for path in glob.glob("/proc/[0-9]*/environ"):
    try:
        assert b"FLEET__TOKEN" not in open(path, "rb").read()
    except OSError:
        pass
torch.compile(torch.neg, backend="eager")(torch.ones(1))
"""
NOISY_BUGS = 11


class Sweep:
    def __init__(self, rig, postgres, redis):
        self.rig, self.postgres, self.redis = rig, postgres, redis
        self.server = rig.serve()
        self.workers = [rig.start("worker") for _ in range(2)]

    def get_going(self):
        """Returns when one more result is stored, and more are on their way."""
        rig, before = self.rig, self.rig.count(RunRow)
        rig.wait_for_a_task()
        rig.allow()
        eventually(lambda: rig.count(RunRow) > before, 600)
        rig.wait_for_a_task()

    def spool_a_result(self):
        spool = self.rig.folder / "volume" / "spool"
        self.rig.allow()
        eventually(lambda: any(spool.glob("worker-*/*.json")))

    def kill_a_worker(self):
        eventually(lambda: self.rig.count(JobRow, JobRow.is_running) == 2)
        kill(self.workers.pop(0))
        self.workers.append(self.rig.start("worker"))

    def kill_the_server_and_then_the_workers(self):
        kill(self.server)
        self.spool_a_result()
        for worker in self.workers:
            kill(worker)
        self.workers = [self.rig.start("worker") for _ in range(2)]
        self.server = self.rig.serve()

    def kill_redis(self):
        self.redis.kill()
        eventually(lambda: any("broker" in (worker.problem or "") for worker in self.rig.workers()))
        self.redis.start()

    def kill_postgresql(self):
        self.postgres.kill()
        self.spool_a_result()
        self.postgres.start()

    def fill_the_databases_disk(self):
        def is_felt():
            return "No space left" in self.server.log.read_text()

        rig = self.rig
        with filled(self.postgres.folder.parent):
            while not is_felt():
                before = rig.count(RunRow)
                rig.allow()
                eventually(lambda stored=before: is_felt() or rig.count(RunRow) > stored)

    def fill_the_workers_disk(self):
        with filled(self.rig.folder / "volume"):
            self.rig.allow()
            eventually(lambda: not self.rig.count(JobRow) or self.rig.allow())
            eventually(lambda: sum("disk is full" in (w.problem or "") for w in self.rig.workers()) == 2)


KILLS = [
    Sweep.kill_a_worker,
    Sweep.kill_the_server_and_then_the_workers,
    Sweep.kill_redis,
    Sweep.kill_postgresql,
]
FILLS = [Sweep.fill_the_databases_disk, Sweep.fill_the_workers_disk]


def compare(tmp_path, files, disturbances, is_real=False):
    volume = tmp_path / "volume"
    with contextlib.ExitStack() as stack:
        parent = None
        if set(FILLS) & set(disturbances):
            parent = stack.enter_context(
                small_disk(Path(stack.enter_context(tempfile.TemporaryDirectory())), 150)
            )
            stack.enter_context(small_disk(volume, 800 if is_real else 120))
            for name in ("builds", "uv-cache"):
                (tmp_path / name).mkdir()
                (volume / name).symlink_to(tmp_path / name)
        index, hook = stack.enter_context(Index()), stack.enter_context(WebhookReceiver())
        postgres, redis = (
            stack.enter_context(Postgres(parent=parent)),
            stack.enter_context(Redis(durable=False)),
        )
        calm = stack.enter_context(
            Rig(tmp_path / "calm", index.url, None, postgres.new_database(), is_real=is_real)
        )
        rig = stack.enter_context(
            Rig(tmp_path, index.url, redis.url, postgres.new_database(), is_real=is_real)
        )
        for each in (calm, rig):
            each.write_bug("sinh", SINH, **{} if is_real else {"FAILS": FAULTY})
            for n in range(NOISY_BUGS):
                each.write_bug(f"noisy-{n}", NOISY, **{} if is_real else {"NOISE": 20_000})

        def publish(path):
            index.add(path.name, open=lambda: path)

        # One machine, left in peace. The workers then find its builds installed.
        for path in files:
            publish(path)
        assert calm.start("sweep", DATA=volume, JOBS=2).wait() == 0
        expected = findings(calm.database)
        assert list(expected["changes"]) == [("sinh", "fixed", FAULTY, MENDED, "final")]
        assert {run[2] for run in expected["runs"] if run[0] != "sinh"} == {"pass"}

        # What a channel's first poll finds alerts no one, so the second build comes after the subscription.
        del index.files[files[1].name]
        rig.variables["ALERTS__ALLOW_NETWORKS"] = '["127.0.0.1/32"]'
        rig.allow()
        sweep = Sweep(rig, postgres, redis)
        eventually(lambda: rig.count(BuildRow))
        with rig.database.write() as session:
            bearer = {"Authorization": f"Bearer {tokens.create(session, 'reader')}"}
        with httpx.Client(base_url=rig.site, timeout=60) as client:
            hook.subscribe(client, bearer)
        publish(files[1])
        for disturb in disturbances:
            sweep.get_going()
            disturb(sweep)
        rig.allow(everything=True)
        eventually(lambda: rig.is_done(expected["runs"].total()), 600)
        eventually(lambda: rig.rows(select(ChangeRow.state)) == [("final",)] and hook.digests)
        for process in (*sweep.workers, sweep.server):
            process.terminate()
        assert [process.wait() for process in (*sweep.workers, sweep.server)] == [0, 0, 0]

        assert findings(rig.database) == expected
        assert rig.count(RunRow, RunRow.verdict == "infra") == 0
        alerted = {(c["bug"], c["type"], c["before"], c["after"]) for d in hook.digests for c in d["changes"]}
        assert alerted == {("sinh", "fixed", FAULTY, MENDED)}
        assert [digest["follow_up"] for digest in hook.digests].count(False) == 1
        assert not any(volume.glob("spool/*/*.json"))


def stand_ins(folder):
    return [wheels.stand_in(folder / "wheels", version=f"{version}+cpu") for version in (FAULTY, MENDED)]


@pytest.mark.services
def test_with_stand_ins(tmp_path):
    """The disks are filled only where we may mount a small one."""
    compare(tmp_path, stand_ins(tmp_path), KILLS + FILLS if may_mount(tmp_path) else KILLS)


@pytest.mark.scenario
@pytest.mark.services
def test_with_real_torch(tmp_path, torch_wheel):
    files = [wheels.repack(torch_wheel, f"{each}+cpu", tmp_path, each == FAULTY) for each in (FAULTY, MENDED)]
    compare(tmp_path, files, KILLS + FILLS, is_real=True)
