"""Entry point: `python start.py MODULE SPEC_JSON` calls that harness module's `main`."""

import importlib
import importlib.util
import json
import sys
from pathlib import Path
from typing import Any

_FOLDER = Path(__file__).resolve().parent


def load(module: str) -> Any:
    """Import a harness module, in a package of its own so that none shadows a script's imports."""
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != _FOLDER]
    spec = importlib.util.spec_from_file_location("compilewatch_harness", _FOLDER / "__init__.py")
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    return importlib.import_module(f"{spec.name}.{module}")


if __name__ == "__main__":
    load(sys.argv[1]).main(json.loads(sys.argv[2]))
