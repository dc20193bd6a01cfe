"""The builds that a bisection rests on."""

from pydantic import BaseModel, Field
from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.vocabulary import Mark
from compilewatch_server.analysis.versions import version_key
from compilewatch_server.db.models import BugRow, BuildRow, PointRow
from compilewatch_server.web.schemas.changes import Bisection

_ON_EACH_SIDE = 15


class Probe(BaseModel):
    build: str
    mark: Mark
    run: str


class Probes(BaseModel):
    tried: list[Probe] = Field(description="Those nearest the change, oldest first.")
    total: int


def probes(session: Session, bisection: Bisection) -> Probes:
    query = (
        select(BuildRow.version, PointRow.mark, PointRow.run_id).join_from(PointRow, BuildRow).join(BugRow)
    )
    query = query.where(
        BugRow.id == bisection.bug,
        BugRow.revision == bisection.revision,
        BuildRow.channel == bisection.channel,
    )
    before, after = version_key(bisection.finding.before), version_key(bisection.finding.after)
    low, high = min(before, version_key(bisection.low)), max(after, version_key(bisection.high))
    inside = sorted(
        (row for row in session.execute(query) if low <= version_key(row.version) <= high),
        key=lambda row: version_key(row.version),
    )
    middle = sum(version_key(row.version) < after for row in inside)
    nearest = inside[max(0, middle - _ON_EACH_SIDE) : middle + _ON_EACH_SIDE]
    return Probes(tried=[Probe(build=v, mark=mark, run=run) for v, mark, run in nearest], total=len(inside))
