"""Makes the tests that a worker has listed the tests of their suite."""

import hashlib
import io
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Set

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from compilewatch_common.bugs import Bug, Metadata, render_block
from compilewatch_common.errors import BadFile
from compilewatch_common.outcomes import Outcome
from compilewatch_common.projects import TREE, read_test_file
from compilewatch_common.syntax import parse_python
from compilewatch_common.tasks import Listing, Result
from compilewatch_server.db.models import BugRow, ProjectRow, now
from compilewatch_server.store import problems
from compilewatch_server.store.bugs import mark_for_assessment, store_bugs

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
        if isinstance(result, Outcome):
            cause, may_quote_project = result.reason, not result.trouble
        else:
            cause, may_quote_project = next(iter(errors), "pytest finds none"), bool(errors)
        if may_quote_project:
            problems.report(session, LISTING, name, text, detail=cause)
        else:
            problems.report(session, LISTING, name, f"{text}: {cause}")
        return
    project.listed_at = now()
    store_bugs(session, tests, is_tracked=True)
    retire(session, name, {test.id for test in tests})
    session.execute(delete(ProjectRow).filter_by(suite=name).where(ProjectRow.key != project.key))
    problems.clear(session, LISTING, name)
    if errors:
        text = f"The suite {name} lacks the tests of {len(errors)} of its files"
        problems.report(session, LISTING, name, text, "; ".join(errors[:_NAMED_ERRORS]))


def retire(session: Session, suite: str, kept: Set[str] = frozenset()) -> None:
    """Stop running a suite's tests, except some. Their histories stay."""
    gone = set(session.scalars(select(BugRow.id).filter_by(suite=suite, is_tracked=True))) - kept
    session.execute(update(BugRow).where(BugRow.id.in_(gone)).values(is_tracked=False))
    mark_for_assessment(session, gone)


def _tests(project: ProjectRow, found: Listing, errors: dict[str, str]) -> Iterator[Bug]:
    """Make a bug of each test, and add to `errors` the files for which that fails.

    A test's packages are pinned, lest a new one be taken for a change in torch.
    """
    shared = project.meta | {"dependencies": [*project.meta.get("dependencies", []), *found.pins]}
    by_file = defaultdict(list)
    for test in dict.fromkeys(found.tests):
        by_file[test.partition("::")[0]].append(test)
    with zipfile.ZipFile(io.BytesIO(project.archive)) as archive:
        for file, tests in by_file.items():
            try:
                parse_python(code := read_test_file(archive.read(f"{TREE}/{file}"), file))
                for test in tests:
                    slug = re.sub(r"[^A-Za-z0-9_]+", "-", test.partition("::")[2]).strip("-")[:48]
                    bug_id = f"{project.suite}.{slug}-{hashlib.sha256(test.encode()).hexdigest()[:6]}"
                    meta = Metadata(**shared, title=test, test=test)
                    yield Bug(id=bug_id, script=render_block(meta), test_file=code, meta=meta)
            except BadFile as error:
                errors[file] = error.cause
            except SyntaxError as error:
                errors[file] = f"invalid Python: {error.msg}"
            except (KeyError, ValueError):  # A worker may send anything.
                errors[file] = "pytest lists a test that is in no Python file of the suite"
