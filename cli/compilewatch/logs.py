"""The program's own log, as text or as JSON, with secrets taken out."""

import logging
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import SecretStr
from pythonjsonlogger.json import JsonFormatter

from compilewatch.terminal import inert
from compilewatch_common.settings import Settings

_PACKAGES = ("compilewatch", "compilewatch_server", "compilewatch_worker")
_SECRET_SHAPES = (r"(?<=://)[^/\s]+(?=@)", r"(?<=password=)[^&\s]+", r"\bcw_[\w-]{40,}", r"\bwhsec_[\w+/=]+")
_SHORTEST_SECRET = 8
"""Hiding a shorter one wherever it occurs would cut up ordinary words, and so give it away."""


def start() -> None:
    """Log plain text to standard error, until there are settings."""
    _apply(_Text(_pattern(())), "info")


def configure(settings: Settings) -> None:
    logging.captureWarnings(True)
    style = _Json if settings.operations.log_format == "json" else _Text
    _apply(style(_pattern(_secrets(settings.model_dump()))), settings.operations.log_level)


def _apply(formatter: logging.Formatter, level: str) -> None:
    logging.basicConfig()
    for handler in logging.root.handlers:
        handler.setFormatter(formatter)
    # Libraries stay at warnings: below that, they log the addresses that they call.
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(level.upper())


def _secrets(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _secrets(part)


def _pattern(secrets: Iterable[str]) -> re.Pattern[str]:
    known = sorted((secret for secret in secrets if len(secret) >= _SHORTEST_SECRET), key=len, reverse=True)
    return re.compile("|".join([*map(re.escape, known), *_SECRET_SHAPES]))


class _Text(logging.Formatter):
    def __init__(self, secret: re.Pattern[str]) -> None:
        super().__init__("%(asctime)s %(message)s", "%H:%M:%S")
        self._secret = secret

    def format(self, record: logging.LogRecord) -> str:
        return inert(self._secret.sub("***", super().format(record)))


class _Json(JsonFormatter):
    def __init__(self, secret: re.Pattern[str]) -> None:
        names = {"levelname": "level", "name": "logger", "threadName": "thread", "exc_info": "exception"}
        fields = ["levelname", "name", "threadName", "message"]
        super().__init__(fields, rename_fields=names, timestamp="time")
        self._secret = secret

    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        log_data["time"] = log_data["time"].isoformat(timespec="milliseconds")
        return {
            key: value if isinstance(value, int | float | None) else self._secret.sub("***", str(value))
            for key, value in log_data.items()
        }
