"""Writes a whole site: first what it must have, and then as many runs as there is room for."""

import logging
import zlib
from collections.abc import Container, Iterator
from dataclasses import dataclass
from importlib.resources import files as package_files
from pathlib import Path

from sqlalchemy import func, select

from compilewatch_common.resources import WEB
from compilewatch_server.db.models import BugRow, BuildRow, ChannelRow, EnvironmentRow, RevisionRow, RunRow
from compilewatch_server.operations.exporting import export_lines
from compilewatch_server.publishing import dashboard, links
from compilewatch_server.publishing.browser_data import add_browser_data
from compilewatch_server.publishing.bugs import add_bugs
from compilewatch_server.publishing.draft import Draft
from compilewatch_server.publishing.files import SiteFiles
from compilewatch_server.publishing.folder import replacing
from compilewatch_server.publishing.repeated_answers import add_repeated_answers
from compilewatch_server.publishing.runs import add_runs, wanted_runs
from compilewatch_server.store.privacy import Viewer, read_as
from compilewatch_server.web.context import WebContext

log = logging.getLogger(__name__)

EXPORT = "/history.jsonl.gz"
MOST_BYTES = 500_000_000
"""Half of what GitHub Pages allows a site."""
_FILLED = 0.98
"""The rest is for the last run's overshoot, the list of files, and the folders' own entries."""
_SERVER_ONLY = ("docs", "forms.js", "live.js")
_AS_GZIP = 16 + zlib.MAX_WBITS


@dataclass
class Report:
    files: int
    size: int
    """In bytes, on a disk."""
    runs: int
    """How many have a page."""
    all_runs: int
    routes_left_out: list[str]


def publish(context: WebContext, folder: Path, most_bytes: int = MOST_BYTES) -> Report:
    """Replace `folder` with what an anonymous visitor would now find on a server at the settings' `site`."""
    viewer = Viewer.of(context.settings, is_trusted=False)
    with replacing(folder) as root, read_as(context.database.read(), viewer) as session:
        files = SiteFiles(root)
        draft = Draft(context, session, files)
        # A session forgets the rows that no one holds, and nearly every page asks for some of these.
        tables = (ChannelRow, BuildRow, EnvironmentRow, BugRow, RevisionRow)
        held = [session.scalars(select(table)).all() for table in tables]
        bugs, wanted = session.scalars(select(BugRow.id).order_by(BugRow.id)).all(), wanted_runs(session)
        log.info("Writing the pages of %d bugs", len(bugs))
        _add_assets(files)
        add_bugs(draft, bugs)
        dashboard.add_lists(draft)
        dashboard.add_builds(draft)
        dashboard.add_bisections(draft)
        dashboard.add_suites(draft)
        dashboard.add_feeds(draft)
        add_browser_data(draft)
        log.info("Writing the export and the runs")
        files.write_parts(EXPORT, _export(draft, {*wanted.evidence, *wanted.others}))
        room = int(_FILLED * most_bytes)
        kept = set(add_runs(draft, wanted.evidence, room))
        left_out = add_repeated_answers(draft, bugs, room)
        kept.update(add_runs(draft, wanted.others, room))
        all_runs = session.scalars(select(func.count(RunRow.id))).one()
        if len(kept) < all_runs:
            links.forget_runs(files, kept)
        links.link_pages(files, draft.url)
        del held
    return Report(len(files.names), files.size, len(kept), all_runs, left_out)


def _add_assets(files: SiteFiles) -> None:
    folder = WEB / "static"
    for path in filter(Path.is_file, folder.rglob("*")):
        if (name := path.relative_to(folder)).parts[0] not in _SERVER_ONLY:
            files.write(f"/static/{name}", path.read_bytes())
    files.write(
        "/static/plotly.min.js", (package_files("plotly") / "package_data/plotly.min.js").read_bytes()
    )
    files.write("/.nojekyll", b"")  # GitHub would hide the names that start with an underscore.


def _export(draft: Draft, logs_of: Container[str]) -> Iterator[bytes]:
    packer = zlib.compressobj(wbits=_AS_GZIP)
    note = f"The history that was published at {draft.url}/."
    for line in export_lines(draft.session, note, logs_of, site=draft.url):
        yield packer.compress(f"{line}\n".encode())
    yield packer.flush()
