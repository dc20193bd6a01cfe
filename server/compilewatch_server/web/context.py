"""What the routes are given to work with."""

import threading
from dataclasses import dataclass

from compilewatch_common.settings import Settings
from compilewatch_server.catalog.sync import CatalogSync
from compilewatch_server.db.engine import Database
from compilewatch_server.work.ledger import Ledger


@dataclass(frozen=True)
class WebContext:
    database: Database
    settings: Settings
    catalog: CatalogSync
    ledger: Ledger
    wake: threading.Event
    """Set it when a request has stored something new to plan."""
