"""`compilewatch bisect`: narrow one script's change now, with no server."""

import contextlib
import json

import typer

from compilewatch.arguments.judging import CANNOT_TELL, BisectArguments
from compilewatch.progress import displayed
from compilewatch.terminal import inert
from compilewatch_common.bugs import Bug
from compilewatch_server.app.standalone import BisectionOutcome, bisect_alone
from compilewatch_worker.running.worker import Worker

_COMMITS_SHOWN = 10


def bisect(given: BisectArguments) -> None:
    settings, script = given.settings, given.bug
    if clone := given.clone:
        settings.bisection = settings.bisection.model_copy(update={"clone": clone.absolute()})
    if settings.sandbox == "preferred":
        settings.sandbox = "optional"  # The one script that is run was named on the command line.
    with contextlib.closing(Worker(settings)) as worker, displayed() as display:
        answer = bisect_alone(
            settings, display.following(worker.run), script, given.good, given.bad, given.channel
        )
    typer.echo(_as_json(script, answer) if given.as_json else inert(_as_text(answer)))
    raise typer.Exit(CANNOT_TELL if answer.finding.is_inconclusive else 0)


def _as_json(bug: Bug, answer: BisectionOutcome) -> str:
    finding = answer.finding
    commit = finding.commits[0].sha if finding.conclusion == "commit" else None
    fields = {
        "bug": bug.id,
        "type": answer.type,
        "fallback": answer.fallback,
        "signature": answer.signature,
        "commit": commit,
    }
    return json.dumps(finding.model_dump(mode="json") | fields | {"summary": finding.worded(answer.fallback)})


def _as_text(answer: BisectionOutcome) -> str:
    finding = answer.finding
    what = "fell back to eager" if answer.fallback else answer.type
    lines = [f"{what} between {finding.before} and {finding.after}"] if what else []
    lines.append(finding.worded(answer.fallback))
    facts = {
        "Failure": answer.signature,
        "Confidence": finding.confidence and f"{finding.confidence:.1%}",
        "Untested": ", ".join(finding.untested),
        "Compare": finding.compare_url,
    }
    lines += [f"{name}: {value}" for name, value in facts.items() if value]
    shown = finding.commits[:_COMMITS_SHOWN]
    lines += [f"{'*' if c.suspect else ' '} {c.sha[:12]} {c.title}" for c in shown]
    if (more := (finding.commit_count or 0) - len(shown)) > 0:
        lines.append(f"  {more} commits are not listed here")
    lines += [f"  {p.name}: {p.before or 'absent'} to {p.after or 'absent'}" for p in finding.packages]
    return "\n".join(lines)
