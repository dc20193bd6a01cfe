"""How far one change's commits can be narrowed now: what to say, and what to run next."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from compilewatch_common.overlays import is_native
from compilewatch_common.versions import version_key
from compilewatch_server.analysis.findings import Commit, Finding
from compilewatch_server.bisection import commit_runs
from compilewatch_server.bisection.cases import Case, End
from compilewatch_server.bisection.sides import Sides, WorkSides
from compilewatch_server.bisection.spans import REPOSITORY, Logged, Span, Unavailable, is_sha
from compilewatch_server.bisection.upstream import Upstream
from compilewatch_server.results.changes import KEPT_BY_ASSESSMENTS

MAX_LISTED = 50
_SITE = f"https://github.com/{REPOSITORY}"


@dataclass
class Report:
    finding: Finding
    """Without a conclusion while commit runs are wanted."""
    wanted: dict[tuple[int, str], list[bool]] = field(default_factory=dict)
    """By build and commit."""
    main_commits: dict[int, str] = field(default_factory=dict)
    """Newly looked up, by build."""
    retry_at: datetime | None = None
    """When to search again, if GitHub or the clone ended this search."""


def unnarrowed(case: Case, note: str = "") -> Finding:
    """Conclude with what the builds alone say."""
    kept = case.finding.model_dump(
        include={"before", "after", "confidence", "untested", *KEPT_BY_ASSESSMENTS}
    )
    return Finding(**kept, packages=case.packages, note=note).ended_at_builds()


def source_commit(version: str, commit: str | None, main_commit: str | None) -> str | None:
    """Return what a build was made from, if that is known. A release is tagged on its own branch."""
    return main_commit if version_key(version).is_devrelease else commit


class CommitSearch:
    def __init__(self, case: Case, upstream: Upstream) -> None:
        self._case, self._upstream = case, upstream
        self._finding = unnarrowed(case)
        self._report = Report(self._finding)

    def report(self, may_run: bool) -> Report:
        """List the commits between the two builds and, with `may_run`, search them."""
        try:
            if span := self._span():
                self._list(span, span.commits)
                if self._case.sides and may_run and not span.obstacle:
                    self._search(span, self._case.sides)
                elif not span.commits or (self._case.sides and may_run):
                    self._finding.note, self._report.retry_at = span.obstacle, span.retry_at
        except Unavailable as problem:
            self._finding.note, self._report.retry_at = str(problem), problem.retry_at
        return self._report

    def _span(self) -> Span | None:
        before, after = self._case.before, self._case.after
        if not (before.commit and after.commit and is_sha(before.commit) and is_sha(after.commit)):
            raise Unavailable("The builds do not say which commits they were made from.")
        old, new = before.commit, after.commit
        if old != new:
            # Until main's commits are known, this at least shows the files that differ.
            self._finding.compare_url = f"{_SITE}/compare/{old}...{new}"
            old, new = self._source(before, old), self._source(after, new)
        if old == new:
            self._blame_no_commit(old)
            return None
        self._finding.compare_url = f"{_SITE}/compare/{old}...{new}"
        return self._upstream.span(old, new)

    def _source(self, end: End, commit: str) -> str:
        known = source_commit(end.version, commit, end.main_commit)
        if known and is_sha(known):
            return known
        self._report.main_commits[end.build_id] = found = self._upstream.main_commit(commit)
        return found

    def _search(self, span: Span, sides: Sides | WorkSides) -> None:
        finding = self._finding
        if len(span.order) == 1:
            self._blame_native(span, "No Python file or header changed.")
            return
        # Older Python usually runs on newer binaries. Newer Python may call what older ones lack.
        for base in (end for end in (self._case.after, self._case.before) if end.is_runnable):
            progress = commit_runs.search(span.order, base.commit_runs, sides)
            if progress.state == "untestable":
                continue
            finding.confidence = progress.confidence or finding.confidence
            if progress.state == "native":
                self._blame_native(span, "Swapping the Python files and headers does not reproduce it.")
                return
            if progress.candidates:
                self._list(span, [commit for commit in span.commits if commit.sha in progress.candidates])
            self._report.wanted = {(base.build_id, sha): fresh for sha, fresh in progress.wanted.items()}
            is_single = len(progress.candidates) == 1
            finding.conclusion = None if progress.wanted else "commit" if is_single else "commit_range"
            finding.packages = []
            return
        finding.conclusion = "commit_range" if span.count > 1 else finding.conclusion
        finding.note = "The commits' files could not be tested on either build."

    def _blame_no_commit(self, sha: str) -> None:
        finding, same = self._finding, f"Both were made from commit {sha[:12]}"
        finding.compare_url = None
        if not finding.packages:
            finding.note = f"{same}, and no package is known to differ, so no commit can be named."
            return
        finding.note = f"{same}, so a dependency or the build changed."
        finding.conclusion = "native" if self._case.sides else finding.conclusion

    def _blame_native(self, span: Span, note: str) -> None:
        self._finding.conclusion, self._finding.note = "native", note
        self._list(span, [c for c in span.commits if any(is_native(edit.path) for edit in c.edits)])

    def _list(self, span: Span, commits: Sequence[Logged]) -> None:
        weights = self._upstream.suspicion(span, self._case.leads)
        likeliest = sorted(commits, key=lambda commit: -weights[commit.sha])[:MAX_LISTED]
        self._finding.commit_count = len(commits) if span.commits else span.count
        self._finding.commits = [
            Commit(sha=sha, title=title, url=f"{_SITE}/commit/{sha}", suspect=weights[sha] > 0)
            for sha, title, _ in likeliest
        ]
