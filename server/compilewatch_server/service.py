"""What every long-running command shares: the database, the catalog and the background loops."""

import logging
import threading
import time
from collections.abc import Callable

from compilewatch_common.settings import Settings
from compilewatch_server.catalog_sync import CatalogSync
from compilewatch_server.database import Database
from compilewatch_server.derivation import assess_news

log = logging.getLogger(__name__)

_CATALOG_SECONDS, _LONGEST_CATALOG_SECONDS = 2, 15
_AFTER_ERROR_SECONDS = 10


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.database = Database.configured(settings)
        self.catalog = CatalogSync(self.database, settings.catalog_folders)
        self.news = threading.Event()
        """Set when there may be something new to plan."""
        self.stopping = threading.Event()
        self.refresh_catalog()

    def refresh_catalog(self) -> None:
        if self.catalog.refresh():
            for problem in self.catalog.problems:
                log.warning("Left out of the catalog: %s", problem)
            self.assess()
            self.news.set()

    def assess(self) -> None:
        """Brings statuses, changes and needs up to date with every run stored so far."""
        if assess_news(self.database, self.settings):
            self.news.set()

    def watch_catalog(self) -> None:
        def step() -> float:
            began = time.thread_time()
            self.refresh_catalog()
            # Looking over a large catalog may take a hundredth of the process's time.
            return min(max(_CATALOG_SECONDS, 100 * (time.thread_time() - began)), _LONGEST_CATALOG_SECONDS)

        self.repeat("catalog", step)

    def repeat(self, name: str, step: Callable[[], float]) -> None:
        """Calls `step` in a thread until we stop. It returns the seconds to wait before the next call."""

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
        self.news.set()
