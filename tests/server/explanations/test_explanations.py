"""Explanations through the real planner, with a worker that only reports, and what is shown of them."""

import io
import tarfile

import pytest
from sqlalchemy import func, select

from compilewatch_common.explanations import Culprit, Element, Explanation
from compilewatch_common.outcomes import Outcome
from compilewatch_common.tasks import Explain, Explained, Judge
from compilewatch_server.db.models import ExplanationRow, RunRow
from compilewatch_server.store.set_aside import TASK_LOSSES
from tests.server.work.conftest import Desk
from tests.support.factories import FINDINGS, list_builds, write_bug
from tests.support.loops import one_machine, planned

WRONG = {"verdict": "fail", "kind": "wrong", "signature": "value of output in call 1", "graphs": 1}
HOSTILE = "<script>alert(1)</script>"


def script(operator):
    return f"import torch\ntorch.compile(lambda x: torch.{operator}(x) + 1)(torch.ones(2))\n"


class Worker:
    """Every bug gives a wrong value, for which the lowering of its operator is to blame."""

    def __init__(self, service, **operators):
        self.service, self.operators, self.tasks = service, operators, []
        self.finding, self.explaining = WRONG, WRONG
        service.settings.explanations.automatic = True
        for name, operator in operators.items():
            write_bug(service, name, script(operator) + f"# {name}\n", reported_error=None)

    def __call__(self, job, reporter):
        for task in job.tasks:
            self.tasks.append((job.target.build.version, task.bug.id, isinstance(task, Explain)))
            operator = self.operators[task.bug.id]
            found = Explanation(
                **{key: self.finding[key] for key in ("verdict", "kind", "signature") if key in self.finding},
                reason=HOSTILE,
                repro=script(operator),
                reduced=True,
                operators=[operator],
                culprit=Culprit(layer="inductor", stage="lowerings", name=f"aten.{operator}.default"),
                workaround=HOSTILE,
                code=HOSTILE,
                elements=[Element(index=3, eager="1.0", compiled="2.0")],
            )
            if isinstance(task, Judge):
                seen = {"operators": [operator, "vector_norm"], "dtypes": ["float32"], "fresh": task.fresh}
                reporter.result(task, Outcome(**self.finding, **seen))
            elif self.explaining["verdict"] in ("skip", "infra"):
                reporter.result(task, Outcome(**self.explaining))
            else:
                nothing = Explanation(verdict="pass", reason="")
                reporter.result(
                    task, Explained(explanation=found if self.explaining["verdict"] == "fail" else nothing)
                )

    def work(self, *versions):
        one_machine(self.service, self, [list_builds(self.service, versions)]).work()
        return self

    @property
    def explained(self):
        return [(version, bug) for version, bug, explains in self.tasks if explains]


def count(service, table):
    with service.database.read() as session:
        return session.scalar(select(func.count()).select_from(table))


def ids(client, **query):
    return [bug["id"] for bug in client.get("/api/v1/bugs", params=query).json()["items"]]


def test_each_failing_bug_is_explained_last_and_once_per_signature(service):
    worker = Worker(service, one="sinh", two="amin").work("2.5.0", "2.6.0")
    assert worker.explained == [("2.6.0", "one"), ("2.6.0", "two")]
    assert [explains for *_, explains in worker.tasks[-2:]] == [True, True]
    assert count(service, RunRow) == len(worker.tasks) - 2

    assert len(worker.work("2.5.0", "2.6.0", "2.7.0").explained) == 2
    worker.finding = worker.explaining = WRONG | {"signature": "dtype of output in call 1"}
    write_bug(service, "one", script("sinh"), reported_error=None)
    assert worker.work("2.5.0", "2.6.0", "2.7.0").explained[2:] == [("2.7.0", "one")]


def test_an_explanation_from_before_repros_were_run_is_flagged_and_made_again_once(service, client):
    worker = Worker(service, one="sinh").work("2.5.0")
    with service.database.write() as session:
        row = session.scalars(select(ExplanationRow)).one()
        row.content = {key: value for key, value in row.content.items() if key != "method"} | {
            "workaround": None
        }
    page = client.get("/bugs/one").text
    assert ("has not been run under plain Python" in page, "None was found" in page) == (True, True)
    assert len(worker.work("2.5.0").work("2.5.0").explained) == 2
    page = client.get("/bugs/one").text
    assert ("has not been run under plain" in page, 'aria-label="Copy the workaround"' in page) == (
        False,
        True,
    )


def test_a_bug_that_passes_is_not_explained_and_nothing_is_when_it_is_turned_off(service):
    worker = Worker(service, one="sinh")
    worker.finding = FINDINGS["P"]
    assert worker.work("2.5.0").explained == []
    worker.finding, service.settings.explanations.automatic = WRONG, False
    assert worker.work("2.5.0", "2.6.0").explained == []


@pytest.mark.parametrize(("letter", "kept"), [("P", 1), ("S", 1), ("I", 0)])
def test_an_explanation_that_finds_no_failure_changes_no_status_and_is_not_asked_for_at_once(
    service, client, letter, kept
):
    worker = Worker(service, one="sinh")
    worker.explaining = FINDINGS[letter]
    assert (len(worker.work("2.5.0").explained), count(service, ExplanationRow)) == (1, kept)
    assert client.get("/api/v1/bugs/one").json()["status"] == {"release": "failing"}
    assert ("nothing to explain" if kept else "Not explained yet") in client.get("/bugs/one").text


def test_the_page_the_api_and_the_downloads_tell_the_cause_as_text(service, client):
    worker = Worker(service, one="sinh")
    assert client.get("/api/v1/bugs/one/cause").status_code == 404
    worker.work("2.5.0")
    cause = client.get("/api/v1/bugs/one/cause").json()
    assert (cause["build"], cause["culprit"]["name"]) == ("2.5.0", "aten.sinh.default")
    page, files = client.get("/bugs/one").text, f"/bugs/one/{cause['revision']}/cause"
    assert "aten.sinh.default" in page
    assert HOSTILE not in page
    assert cause["downloads"] == ["repro.py", "test_regression.py", "issue.md", "generated_code.txt"]
    with tarfile.open(fileobj=io.BytesIO(client.get(f"{files}.tar.gz").content)) as packed:
        for name in cause["downloads"]:
            answer = client.get(f"{files}/{name}")
            assert f'href="{files}/{name}"' in page
            assert answer.headers["content-type"].startswith("text/plain")
            assert answer.content == packed.extractfile(f"one-cause/{name}").read()
    assert client.get(f"{files}/graph.txt").status_code == 404


def test_bugs_are_found_by_the_operators_of_their_scripts_and_of_their_graphs(service, client):
    worker = Worker(service, one="sinh", two="amin")
    service.assess()
    assert (ids(client, op="aten.amin.default"), ids(client, q="amin")) == (["two"], ["two"])
    assert ids(client, op="min") == ids(client, op="%") == ids(client, op="vector_norm") == []
    worker.work("2.5.0")
    assert ids(client, op="torch.linalg.vector_norm") == ["one", "two"]
    assert client.get("/api/v1/bugs/one").json()["dtypes"] == ["float32"]


def test_wrong_results_are_grouped_by_operator_and_culprit(service, client):
    Worker(service, one="sinh", two="amin", three="sinh").work("2.5.0")
    rows = client.get("/api/v1/grid", params={"group": True}).json()["items"]
    assert [(row["bug"]["id"], row["alike"]) for row in rows] == [("one", 2), ("three", 2), ("two", 1)]
    assert rows[0]["bug"]["cause"] == "wrong value in sinh, by aten.sinh.default"
    assert ids(client, cause=rows[0]["bug"]["cause"]) == ["one", "three"]
    assert "three has the same culprit" in client.get("/bugs/one?similar=1").text
    assert "No other bug is a likely duplicate" in client.get("/bugs/two?similar=1").text


def test_adding_a_script_and_looking_it_up_name_its_likely_duplicate(service, client, bearer):
    Worker(service, one="sinh", two="amin").work("2.5.0")
    text = (
        "import torch\n@torch.compile\ndef lowest(t):\n    return t.amin(1) * 2\nlowest(torch.rand(3, 3))\n"
    )
    added = client.post("/api/v1/bugs", json={"report": text, "preview": True}, headers=bearer).json()
    assert [(each["bug"], each["reason"]) for each in added["similar"]] == [("two", "uses amin")]
    for pasted in (text, f"```python\n{text}```"):
        known = client.post("/api/v1/known", json={"text": pasted}).json()
        assert ([each["bug"] for each in known["items"]], known["operators"]) == (["two"], ["amin"])
    assert client.post("/api/v1/known", json={"text": text.replace("amin", "cummax")}).json()["items"] == []


def test_an_explanation_that_kills_workers_writes_no_run_and_sets_only_itself_aside(service, client):
    worker, desk = Worker(service, one="sinh"), Desk(service, client)
    service.settings.explanations.automatic = False
    runs = worker.work("2.5.0") and desk.runs()
    service.settings.explanations.automatic = True
    for _ in range(TASK_LOSSES):
        job = desk.hand_out()
        assert [task.type for task in job.tasks] == ["explain"]
        desk.beat("a", job)
        desk.beat("a")
    assert (desk.hand_out(), desk.runs()) == (None, runs)
    assert [each["subject"] for each in client.get("/api/v1/operations").json()["set_aside"]] == [
        "the explanation of one"
    ]

    worker.finding = FINDINGS["P"]
    worker.work("2.5.0", "2.6.0")
    assert ("2.5.0", "one", False) in worker.tasks[len(runs) :], "the fix was not confirmed on that build"
    assert client.get("/api/v1/bugs/one").json()["status"] == {"release": "fixed"}


def test_a_mishap_in_an_explanation_is_no_run_and_is_tried_again_later(service):
    worker = Worker(service, one="sinh")
    worker.explaining = FINDINGS["I"]
    worker.work("2.5.0")
    [batch] = planned(service, list_builds(service, ["2.5.0"]), later=60)
    assert (batch.source.name, count(service, RunRow)) == ("explanations", len(worker.tasks) - 1)
