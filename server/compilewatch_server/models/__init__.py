"""The tables. Change them together with a migration; a test holds the two equal."""

from compilewatch_server.models import alerts, fleet
from compilewatch_server.models.access import TokenRow
from compilewatch_server.models.activity import QueueRow, WorkerRow
from compilewatch_server.models.base import Base, now
from compilewatch_server.models.changes import BisectionRow, ChangeRow, EventRow
from compilewatch_server.models.derived import NeedRow, PointRow, StandingRow, SummaryRow
from compilewatch_server.models.packs import PackRow
from compilewatch_server.models.records import (
    BugRow,
    BuildRow,
    ChannelRow,
    EnvironmentRow,
    LogRow,
    RevisionRow,
    RunRow,
    TrialRow,
)
from compilewatch_server.models.upstream import CandidateRow, UpstreamRow

__all__ = [
    "Base",
    "BisectionRow",
    "BugRow",
    "BuildRow",
    "CandidateRow",
    "ChangeRow",
    "ChannelRow",
    "EnvironmentRow",
    "EventRow",
    "LogRow",
    "NeedRow",
    "PackRow",
    "PointRow",
    "QueueRow",
    "RevisionRow",
    "RunRow",
    "StandingRow",
    "SummaryRow",
    "TokenRow",
    "TrialRow",
    "UpstreamRow",
    "WorkerRow",
    "alerts",
    "fleet",
    "now",
]
