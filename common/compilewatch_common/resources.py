"""Finds the bundled `catalog`, `history`, `migrations` and `web` folders."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_INSTALLED = _PACKAGE.parent / "compilewatch_data"
# A wheel carries them beside the packages; a checkout has them at its top.
_ROOT = _INSTALLED if _INSTALLED.is_dir() else _PACKAGE.parents[1]

BUNDLED_CATALOG = _ROOT / "catalog"
BUNDLED_HISTORY = _ROOT / "history" / "releases.jsonl.gz"
MIGRATIONS = _ROOT / "migrations"
WEB = _ROOT / "web"
