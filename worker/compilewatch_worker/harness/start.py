"""Entry point: `python start.py MODULE SPEC_JSON` calls that harness module's `main`."""

import importlib
import importlib.util
import json
import sys
from pathlib import Path

if __name__ == "__main__":
    folder = Path(__file__).resolve().parent
    # Loaded as a package under a name of its own, so that no module here shadows a script's imports.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != folder]
    spec = importlib.util.spec_from_file_location("compilewatch_harness", folder / "__init__.py")
    assert spec is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module(f"{spec.name}.{sys.argv[1]}").main(json.loads(sys.argv[2]))
