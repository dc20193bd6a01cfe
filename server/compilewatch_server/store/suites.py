"""Makes the tests that a worker has listed the tests of their suite."""

import hashlib
import io
import re
import zipfile
from collections.abc import Collection, Iterator
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug, Metadata, parse_stored_bug, render_bug
from compilewatch_common.errors import BadFile
from compilewatch_common.files import decode
from compilewatch_common.jobs import Collected, Result
from compilewatch_common.projects import TREE
from compilewatch_server.db.models import BugRow, ProjectRow, now
from compilewatch_server.store import problems
from compilewatch_server.store.bugs import mark_for_assessment, store_bug

LISTING = "suite_tests"
_RETRY = {"infra": timedelta(minutes=10), "skip": timedelta(days=1)}
_NAMED_ERRORS = 3


def add_listing(session: Session, result: Result) -> bool:
    """Store the result of listing a project's tests. Say whether it was one that is still wanted."""
    project = session.get(ProjectRow, result.check)
    if project is None or project.listed_at:
        return False
    found, name = result.collected or Collected(), project.suite
    causes = {file: cause for file, cause in found.errors.items() if not cause.startswith("Skipped")}
    tests = list(_tests(project, found, causes))
    errors = [f"{file or 'pytest'}: {cause}" for file, cause in causes.items()]
    if not tests:
        project.retry_at = now() + _RETRY.get(result.verdict, _RETRY["skip"])
        text = f"The tests of the suite {name} could not be listed on {result.build}"
        if result.trouble or (result.collected and not errors):  # Neither quotes the project.
            problems.report(
                session, LISTING, name, f"{text}: {result.reason if result.trouble else 'pytest finds none'}"
            )
        else:
            problems.report(session, LISTING, name, text, errors[0] if errors else result.reason)
        return True
    project.listed_at = now()
    for test in tests:
        store_bug(session, test, in_catalog=True)
    retire(session, name, {test.id for test in tests})
    session.execute(delete(ProjectRow).filter_by(suite=name).where(ProjectRow.key != project.key))
    problems.clear(session, LISTING, name)
    if errors:
        text = f"The suite {name} lacks the tests of {len(errors)} of its files"
        problems.report(session, LISTING, name, text, "; ".join(errors[:_NAMED_ERRORS]))
    return True


def retire(session: Session, suite: str, kept: Collection[str] = ()) -> None:
    """Stop running a suite's tests, except some. Their histories stay."""
    for row in session.scalars(select(BugRow).filter_by(suite=suite, in_catalog=True)).all():
        if row.id not in kept:
            row.in_catalog = False
            mark_for_assessment(session, [row.id])


def _tests(project: ProjectRow, found: Collected, errors: dict[str, str]) -> Iterator[Bug]:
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
