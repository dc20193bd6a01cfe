"""Finds the stored run that can stand for a bug's result without a patch."""

from sqlalchemy import and_, select
from sqlalchemy.orm import Session

from compilewatch_common.outcomes import Environment, Outcome
from compilewatch_common.vocabulary import HARNESS_VERSION
from compilewatch_server.db.models import BuildRow, DigestAliasRow, PointRow, RunRow

_FACTS = ("verdict", "kind", "signature", "reason", "graphs", "graph_breaks")


def stored_outcome(
    session: Session, channel: str, version: str, bug_id: str, revision: str, here: Environment
) -> Outcome | None:
    """Return a bug's steady result on a build, if this harness found it on a machine like `here`."""
    alias = session.get(DigestAliasRow, here.platform)
    run = session.scalar(
        select(RunRow)
        .join(PointRow, and_(PointRow.run_id == RunRow.id, PointRow.bug_id == bug_id))
        .join(BuildRow, BuildRow.id == PointRow.build_id)
        .where(
            BuildRow.channel == channel, BuildRow.version == version, PointRow.mark.not_in(("flaky", "infra"))
        )
        .where(RunRow.revision == revision, RunRow.harness_version == HARNESS_VERSION)
        .where(RunRow.platform == (alias.stored_as if alias else here.platform))
    )
    return Outcome(**{name: getattr(run, name) for name in _FACTS}) if run else None
