"""What every long-running command shares: the database, the catalog and the background loops."""

import logging
import threading
from collections.abc import Callable

from compilewatch_common.settings import Settings
from compilewatch_server.bisection.coordinator import Coordinator
from compilewatch_server.catalog.sync import CatalogSync
from compilewatch_server.db.engine import Database
from compilewatch_server.fleet.leadership import Leadership
from compilewatch_server.results.derivation import assess_pending
from compilewatch_server.web.context import WebContext

log = logging.getLogger(__name__)

_AFTER_ERROR_SECONDS = 10


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database.configured(settings)
        self.wake = threading.Event()
        """Set when there may be something new to plan."""
        self.stopping = threading.Event()
        self.catalog = CatalogSync(self.database, settings, self.wake)
        self.coordinator = Coordinator(self.database, settings, self.stopping)
        self.web = WebContext(self.database, settings, self.catalog, self.wake)
        self.catalog.refresh()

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
            wait = 0.0
            while not self.stopping.wait(wait):
                try:
                    wait = step()
                except Exception:
                    log.exception("The %s loop failed and will try again", name)
                    wait = _AFTER_ERROR_SECONDS

        threading.Thread(target=loop, name=name, daemon=True).start()

    def stop(self) -> None:
        self.stopping.set()
        self.wake.set()

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
