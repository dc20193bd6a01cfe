"""What every long-running command shares: the database, the catalog and the background loops."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy.exc import SQLAlchemyError

from compilewatch_common.settings import Settings
from compilewatch_server.alerts import configured
from compilewatch_server.app import features
from compilewatch_server.catalog.sync import CatalogSync
from compilewatch_server.db.engine import Database
from compilewatch_server.results.derivation import assess_pending
from compilewatch_server.store import problems
from compilewatch_server.web.context import WebContext
from compilewatch_server.work.leadership import Leadership
from compilewatch_server.work.ledger import Ledger
from compilewatch_server.work.source import Source

log = logging.getLogger(__name__)

_AFTER_ERROR_SECONDS = 10


class Service:
    def __init__(self, settings: Settings, sources: Iterable[Callable[..., Source[Any]]] = ()) -> None:
        """Open the database, and load the catalog and the configured subscriptions.

        By default, the sources of work are every feature's. A service that is given its own works for one
        command on a database that is thrown away, so it has no subscriptions.
        """
        self.settings = settings
        self.database = Database.configured(settings)
        self.wake = threading.Event()
        """Set when there may be something new to plan."""
        self.stopping = threading.Event()
        self.catalog = CatalogSync(self.database, settings, self.wake)
        parts = self.database, settings, self.wake, self.stopping
        self.ledger = Ledger(self.database, (make(*parts) for make in sources or features.sources()))
        self.web = WebContext(self.database, settings, self.catalog, self.ledger, self.wake)
        if not self.database.is_sqlite:
            self.every("stalled writers", self.database.patience / 4, self.database.end_stalled_turn)
        self.catalog.refresh()
        if not sources:
            configured.enlist(self.database, settings)

    def assess(self) -> None:
        """Bring statuses, changes and needs up to date with every run stored so far."""
        if assess_pending(self.database, self.settings):
            self.wake.set()

    def hold(self, leadership: Leadership) -> Leadership:
        """Keep a role, or keep asking for it, until we stop."""
        self.repeat(f"{leadership.role} lock", lambda: leadership.step(self.wake))
        return leadership

    def every(self, name: str, seconds: float, action: Callable[[], object]) -> None:
        """Call `action` in a thread until we stop, with a fixed pause after each call."""

        def step() -> float:
            action()
            return seconds

        self.repeat(name, step)

    def repeat(self, name: str, step: Callable[[], float]) -> None:
        """Call `step` in a thread until we stop. It returns the seconds to wait before the next call."""

        def loop() -> None:
            wait, is_listed = 0.0, False
            while not self.stopping.wait(wait):
                failure = None
                try:
                    wait = step()
                except Exception as error:
                    log.exception("The %s loop failed and will try again", name)
                    wait, failure = _AFTER_ERROR_SECONDS, error
                if failure or is_listed:
                    with contextlib.suppress(SQLAlchemyError):  # Every page says that the database is away.
                        self._list_failure(name, failure)
                        is_listed = failure is not None

        threading.Thread(target=loop, name=name, daemon=True).start()

    def _list_failure(self, loop: str, error: Exception | None) -> None:
        """Have Operations list a loop as failing, or no longer."""
        with self.database.write() as session:
            if error:
                text = (
                    f"The server's {loop} loop fails with {type(error).__name__}. Its log has the traceback."
                )
                problems.report(session, problems.LOOP, loop, text)
            else:
                problems.clear(session, problems.LOOP, loop)

    def stop(self) -> None:
        self.stopping.set()
        self.wake.set()

    def close(self) -> None:
        self.stop()
        self.database.engine.dispose()

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
