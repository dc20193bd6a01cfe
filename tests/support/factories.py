"""Valid objects in which a test states only what matters to it."""

import itertools
import uuid
from datetime import timedelta

from sqlalchemy import select

from compilewatch_common.bugs import Metadata, render_bug
from compilewatch_common.outcomes import Environment
from compilewatch_common.settings import ChannelSettings
from compilewatch_common.targets import BuildSpec, Wheel
from compilewatch_common.tasks import Explained
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.analysis.points import Attempt
from compilewatch_server.db.models import BugRow, BuildRow, WorkerRow, now
from compilewatch_server.explanations.plan import ExplanationOrder
from compilewatch_server.store import ingest
from compilewatch_server.store.ingest import NewRun
from compilewatch_server.work import polling
from compilewatch_server.work.discovery import Listed
from compilewatch_server.work.source import Done

BUG = "ValueError at _inductor/ir.py:lower: cannot lower this operator"
OTHER = "CppCompileError: use of an undeclared name"
CODE = "import torch\ntorch.compile(torch.sin)(torch.ones(2))\n"

# One letter for each thing that an attempt can find.
FINDINGS = {
    "P": {"verdict": "pass", "graphs": 1, "graph_breaks": 0},
    "E": {"verdict": "pass", "graphs": 0, "graph_breaks": 0},
    "B": {"verdict": "pass", "graphs": 2, "graph_breaks": 1},
    "F": {"verdict": "fail", "kind": "error", "signature": BUG, "graphs": 0, "graph_breaks": 0},
    "O": {"verdict": "fail", "kind": "error", "signature": OTHER, "graphs": 0, "graph_breaks": 0},
    "S": {"verdict": "skip"},
    "I": {"verdict": "infra"},
}
_START, _TICKS = now(), itertools.count()


def attempt(letter, **fields):
    tick = next(_TICKS)
    usual = {
        "id": f"{tick:032x}",
        "fresh": False,
        "probe": False,
        "imported": False,
        "platform": "here",
        "timings": {},
        "harness_version": HARNESS_VERSION,
    }
    moment = {"finished_at": _START + timedelta(microseconds=tick)}
    return Attempt(**dict.fromkeys(Attempt._fields) | usual | moment | FINDINGS[letter] | fields)


def counted(inductor=600, dynamo=400):
    """The timings of a run that made so many thousand calls in each layer."""
    layers = {"inductor_work": round(1000 * inductor), "dynamo_work": round(1000 * dynamo)}
    return layers | {"compile_work": sum(layers.values())}


def write_bug(service, name="bug", code=CODE, **meta):
    path = service.settings.own_catalog / f"{name}.py"
    path.write_text(render_bug(Metadata(**{"reported_error": BUG} | meta), code))
    service.catalog.refresh()
    return path


def build_spec(version, channel="release", device="cpu", **fields):
    wheel = Wheel(filename=f"torch-{version}-py3-none-any.whl", url=f"https://index.invalid/{version}")
    usual = {"index": "https://index.invalid", "wheels": [wheel]}
    return BuildSpec(channel=channel, device=device, version=version, **usual | fields)


def list_builds(service, versions, name="release", **options):
    channel = ChannelSettings(name=name, index="https://index.invalid", **options)
    with service.database.write() as session:
        polling.store_listing(
            session, channel, [Listed(build_spec(v, name, channel.device), None) for v in versions]
        )
    service.assess()
    return channel


def store(service, build, letter, bug="bug", channel="release", **fields):
    with service.database.write() as session:
        place = {
            "bug": bug,
            "revision": session.get_one(BugRow, bug).revision,
            "channel": channel,
            "build": build,
        }
        result = NewRun(**{"environment": Environment(compiler="g++ 12")} | place | FINDINGS[letter] | fields)
        ingest.store_runs(session, [result])
    service.assess()
    return result


def store_history(service, history, **fields):
    """`{"2.5.0": "FF"}` stores two failures there. A build's second attempt is its fresh one."""
    list_builds(service, list(history), fields.get("channel", "release"))
    for build, letters in history.items():
        for number, letter in enumerate(letters):
            store(service, build, letter, fresh=number == 1, **fields)


def report_worker(session, name, devices, text, problem=None):
    session.merge(
        WorkerRow(name=name, devices=" ".join(devices), activity=text, problem=problem, seen_at=now())
    )


def store_explanation(service, build, explanation, bug="bug", channel="release", signature=""):
    with service.database.write() as session:
        row = session.scalars(select(BuildRow).filter_by(channel=channel, version=build)).one()
        order, revision = ExplanationOrder(bug, signature), session.get_one(BugRow, bug).revision
        done = Done(uuid.uuid4().hex, order, revision, row, "", Explained(explanation=explanation), now())
        service.ledger.sources["explanations"].store(session, [done])
    service.assess()
