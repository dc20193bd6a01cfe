"""Makes the tests that a worker has listed the tests of their suite."""

import hashlib
import io
import re
import zipfile
from collections.abc import Collection, Iterator

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug, Metadata, parse_stored_bug, render_bug
from compilewatch_common.errors import BadFile
from compilewatch_common.files import decode
from compilewatch_common.outcomes import Outcome
from compilewatch_common.projects import TREE
from compilewatch_common.tasks import Listing, Result
from compilewatch_server.db.models import BugRow, ProjectRow, now
from compilewatch_server.store import problems
from compilewatch_server.store.bugs import mark_for_assessment, store_bug

LISTING = "suite_tests"
_NAMED_ERRORS = 3


def add_listing(session: Session, project: ProjectRow, build: str, result: Result) -> None:
    """Make the tests that a worker has listed the suite's or, if there are none, record why."""
    found, name = result if isinstance(result, Listing) else Listing(), project.suite
    causes = dict(found.errors)
    tests = list(_tests(project, found, causes))
    errors = [f"{file or 'pytest'}: {cause}" for file, cause in causes.items()]
    if not tests:
        text = f"The tests of the suite {name} could not be listed on {build}"
        cause = result.reason if isinstance(result, Outcome) else errors[0] if errors else "pytest finds none"
        may_quote_project = not result.trouble if isinstance(result, Outcome) else bool(errors)
        problems.report(
            session, LISTING, name, *((text, cause) if may_quote_project else (f"{text}: {cause}",))
        )
        return
    project.listed_at = now()
    for test in tests:
        store_bug(session, test, in_catalog=True)
    retire(session, name, {test.id for test in tests})
    session.execute(delete(ProjectRow).filter_by(suite=name).where(ProjectRow.key != project.key))
    problems.clear(session, LISTING, name)
    if errors:
        text = f"The suite {name} lacks the tests of {len(errors)} of its files"
        problems.report(session, LISTING, name, text, "; ".join(errors[:_NAMED_ERRORS]))


def retire(session: Session, suite: str, kept: Collection[str] = ()) -> None:
    """Stop running a suite's tests, except some. Their histories stay."""
    for row in session.scalars(select(BugRow).filter_by(suite=suite, in_catalog=True)).all():
        if row.id not in kept:
            row.in_catalog = False
            mark_for_assessment(session, [row.id])


def _tests(project: ProjectRow, found: Listing, errors: dict[str, str]) -> Iterator[Bug]:
    """Make a bug of each test, and add to `errors` the files for which that fails.

    A test's packages are pinned, lest a new one be taken for a change in torch.
    """
    shared = project.meta | {"dependencies": [*project.meta.get("dependencies", []), *found.pins]}
    with zipfile.ZipFile(io.BytesIO(project.archive)) as archive:
        for test in dict.fromkeys(found.tests):
            file, _, name = test.partition("::")
            slug = re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:48]
            bug_id = f"{project.suite}.{slug}-{hashlib.sha256(test.encode()).hexdigest()[:6]}"
            try:
                meta = Metadata(**shared, title=test, test=test)
                yield parse_stored_bug(
                    bug_id, render_bug(meta, decode(archive.read(f"{TREE}/{file}"), file)), file
                )
            except BadFile as error:
                errors[file] = error.cause
            except (KeyError, ValueError):  # A worker may send anything.
                errors[file] = "pytest lists a test that is in no Python file of the suite"
