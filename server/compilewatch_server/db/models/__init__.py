"""The tables. Change them together with a migration; a test holds the two equal."""

# ruff: noqa: F401
# mypy: implicit-reexport

from compilewatch_server.db.models import alerts
from compilewatch_server.db.models.access import TokenRow
from compilewatch_server.db.models.activity import ProblemRow, QueueRow, WorkerRow
from compilewatch_server.db.models.base import Base, now
from compilewatch_server.db.models.changes import BisectionRow, ChangeRow, EventRow
from compilewatch_server.db.models.checks import CheckItemRow, CheckRow
from compilewatch_server.db.models.derived import (
    NeedRow,
    OutlineRow,
    PointRow,
    RunCacheRow,
    StandingRow,
    SummaryRow,
)
from compilewatch_server.db.models.explanations import ExplanationRow, GraphContentRow, VariationRow
from compilewatch_server.db.models.ledger import JobRow, OverrunRow, StrikeRow, TicketRow
from compilewatch_server.db.models.records import (
    BugRow,
    BuildRow,
    ChannelRow,
    CommitRunRow,
    DigestAliasRow,
    EnvironmentRow,
    LogRow,
    ModelCommitRow,
    RevisionRow,
    RunRow,
    SuiteFileRow,
)
from compilewatch_server.db.models.suites import ProjectRow
from compilewatch_server.db.models.upstream import CandidateRow, UpstreamRow
