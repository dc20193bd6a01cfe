"""Real git and the real loop, with a worker that reads the files it is given instead of running them."""

from datetime import timedelta

import pytest
from sqlalchemy import select

from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.overlays import unpack
from compilewatch_server.analysis.findings import Finding
from compilewatch_server.bisection.plan import CommitRuns
from compilewatch_server.db.models import BisectionRow, NeedRow
from compilewatch_server.work import retries
from tests.support.factories import FINDINGS, list_builds, write_bug
from tests.support.github import FakeGitHub
from tests.support.loops import one_machine
from tests.support.repository import Repository


class World:
    """The script's outcome is the letter in `torch/state.py`, unless a test replaces `behave`."""

    def __init__(self, service, repository):
        self.service, self.repository = service, repository
        self.builds, self.jobs = {}, []
        self.facts = {}
        self.log = ""
        self.behave = lambda version, files: files["torch/state.py"].decode()
        service.settings.bisection.clone = repository.folder
        write_bug(service)

    def nightly(self, **facts):
        day = 20260101 + len(self.builds)
        return self.publish(f"2.14.0.dev{day}", self.repository.nightly(day), **facts)

    def publish(self, version, sha, **facts):
        self.builds[version], self.facts[version] = sha, {"commit": sha, "compiler": "g++ 12"} | facts
        self.repository.save()
        self.channel = list_builds(self.service, list(self.builds), "nightly")
        return version

    def two_nightlies(self, letters):
        """The first letter is the older nightly's state, and each further one a commit's."""
        shas = []
        for number, letter in enumerate(letters):
            changes = {"torch/state.py": letter, "torch/counter.py": str(number)}
            shas.append(self.repository.commit(f"Change {number}\n\nIts body.", changes))
            if number in (0, len(letters) - 1):
                self.nightly()
        return shas

    def run_job(self, job, reporter):
        self.jobs.append(job)
        version = job.target.build.version
        files = self.repository.commits[self.builds[version]].files
        files = files | (unpack(job.target.overlay.files) if job.target.overlay else {})
        facts = {"environment": Environment(**self.facts[version]), "log": self.log}
        for task in job.tasks:
            found = FINDINGS[self.behave(version, files)]
            layer = "inductor" if found["verdict"] == "fail" else None
            reporter.result(task, Outcome(**found, **facts, fresh=task.fresh, layer=layer))

    def work(self, run_job=None):
        one_machine(self.service, run_job or self.run_job, [self.channel]).work()

    def findings(self):
        """Works until nothing is left. Every bisection must then have ended and left no need behind."""
        self.work()
        with self.service.database.read() as session:
            rows = session.scalars(select(BisectionRow).order_by("id")).all()
            assert {(row.stage, row.change.state) for row in rows} == {("done", "final")}
            assert session.scalars(select(NeedRow).where(NeedRow.commit != "")).all() == []
            return [Finding.model_validate(row.finding) for row in rows]

    def finding(self):
        [only] = self.findings()
        return only

    @property
    def coordinator(self):
        return self.service.ledger.sources[CommitRuns.name]._coordinator

    def restart(self):
        self.service.ledger.sources[CommitRuns.name] = CommitRuns(
            self.service.database, self.service.settings, self.service.wake, self.service.stopping
        )

    @property
    def laid(self):
        return [job.target.overlay.sha for job in self.jobs if job.target.overlay]


@pytest.fixture
def repository(tmp_path):
    with Repository(tmp_path / "pytorch.git") as repository:
        yield repository


@pytest.fixture
def world(service, repository, monkeypatch):
    monkeypatch.setattr(retries, "QUICK_RETRIES", [timedelta(0)] * 3)
    return World(service, repository)


@pytest.fixture
def github(world):
    """In place of the clone."""
    with FakeGitHub() as github:
        github.repository = world.repository
        world.service.settings.github = world.service.settings.github.model_copy(
            update={"api_url": github.url}
        )
        world.service.settings.bisection.clone = None
        yield github
