"""How a command that may run for long begins."""

import signal

from compilewatch import logs
from compilewatch.arguments.base import Arguments
from compilewatch_common.settings import Settings


def begin(given: Arguments) -> Settings:
    """Set up the log as the settings ask, make SIGTERM clean up as Ctrl-C does, and return the settings."""
    logs.configure(given.settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return given.settings
