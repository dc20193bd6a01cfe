"""The arguments of `deliver`."""

from dataclasses import dataclass

from compilewatch.arguments.base import Arguments


@dataclass(kw_only=True)
class DeliverArguments(Arguments):
    """Send the alerts that are due, and exit. Runs no script. Exits 1 if any could not be sent."""
