"""`compilewatch publish`: write the dashboard as static files."""

import contextlib

from compilewatch.arguments.publishing import PublishArguments
from compilewatch.lasting import begin
from compilewatch.terminal import say
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.settings import load_settings
from compilewatch_server.alerts import sender
from compilewatch_server.app.service import Service
from compilewatch_server.db.engine import Database
from compilewatch_server.publishing import site


def publish(given: PublishArguments) -> None:
    settings = begin(given)
    if not Database.exists(settings):
        raise CompilewatchError(f"there is no database in {settings.data}, so there is nothing to publish")
    with contextlib.closing(Service(settings)) as service:
        service.assess()  # A sweep that was killed may have left runs unassessed.
        if load_settings(given.config, given.data).site == settings.site:
            # Alerts lead to this site, so its export must know of them, or a recovery would repeat them.
            sender.prepare(service.database, settings)
        report = site.publish(service.web, given.folder)
    say(f"Wrote {report.files:,} files, {report.size / 1e6:,.0f} MB, to {given.folder}, for {settings.site}/")
    if report.runs < report.all_runs:
        say(f"{report.runs:,} of the {report.all_runs:,} runs have a page and a log.")
    if report.routes_left_out:
        say(f"These JSON routes are left out for their size: {', '.join(report.routes_left_out)}")
    if report.size > site.MOST_BYTES:
        say(f"Even so, the site is larger than {site.MOST_BYTES / 1e6:.0f} MB. GitHub Pages takes 1 GB.")
