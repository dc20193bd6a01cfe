"""How each suite's tests stand."""

from collections import Counter, defaultdict

from sqlalchemy import select
from sqlalchemy.orm import Session

from compilewatch_common.errors import NotFound
from compilewatch_common.settings import Settings
from compilewatch_server.db.models import BugRow, ProblemRow, ProjectRow, StandingRow
from compilewatch_server.store import problems
from compilewatch_server.store.privacy import viewer_of
from compilewatch_server.suites.schemas import STATES, Suite, SuiteTest, TestState
from compilewatch_server.web.badges import AMBER, GREEN, GREY, RED, BadgeText


def load_suite(session: Session, settings: Settings, name: str) -> Suite:
    projects = session.scalars(select(ProjectRow).filter_by(suite=name)).all()
    if not projects and all(suite.name != name for suite in settings.suite):
        raise NotFound(f"there is no suite {name}")
    states: dict[str, dict[str, TestState]] = defaultdict(dict)
    its = (BugRow.suite == name, BugRow.is_tracked)
    for standing in session.scalars(
        select(StandingRow).join(BugRow).where(*its).order_by(StandingRow.channel)
    ):
        states[standing.bug_id][standing.channel] = _state(standing)
    tests = []
    for bug, title in session.execute(select(BugRow.id, BugRow.title).where(*its)):
        worst = min(states[bug].values(), key=STATES.index, default="unknown")
        tests.append(SuiteTest(bug=bug, test=title, state=worst, channels=states[bug]))
    listed = next((each for each in projects if each.listed_at), None)
    its_problems = select(ProblemRow).filter_by(subject=name).where(ProblemRow.kind.startswith("suite"))
    return Suite(
        name=name,
        commit=listed.commit if listed else None,
        changed_at=listed.created_at if listed else None,
        is_changing=any(not each.listed_at for each in projects),
        public=any(suite.public for suite in settings.suite if suite.name == name),
        withheld=not viewer_of(session).may_read(name),
        problems=[problems.worded(session, row) for row in session.scalars(its_problems)],
        counts=Counter(test.state for test in tests),
        tests=sorted(tests, key=lambda test: (STATES.index(test.state), test.test)),
    )


def suite_names(session: Session, settings: Settings) -> list[str]:
    return sorted({*session.scalars(select(ProjectRow.suite)), *(suite.name for suite in settings.suite)})


def _state(standing: StandingRow) -> TestState:
    """Say how a test stands in one channel. One that ran before and is skipped now is not known to pass."""
    if standing.status in ("failing", "flaky"):
        return standing.status
    if standing.latest_mark == "skip" and standing.as_of is None:
        return "skipped"
    is_passing = standing.status != "unknown" and standing.latest_mark in ("pass", "fallback")
    return "passing" if is_passing else "unknown"


def badge_text(suite: Suite) -> BadgeText:
    """Word how a suite's tests stand. It is not passing while some of them cannot be read or listed."""
    counts = suite.counts
    if counts.get("failing"):
        return BadgeText(f"{counts['failing']} failing", RED)
    if counts.get("flaky"):
        return BadgeText(f"{counts['flaky']} flaky", AMBER)
    is_passing = counts.get("passing") and not (counts.get("unknown") or suite.problems)
    return BadgeText("passing", GREEN) if is_passing else BadgeText("unknown", GREY)
