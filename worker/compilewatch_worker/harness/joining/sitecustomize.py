"""Has a Python program that a script starts join the script's pass. Python imports this as it starts."""

import importlib.machinery
import importlib.util
import json
import os
import runpy
import sys
from pathlib import Path

_FOLDER = Path(__file__).parent

sys.path.remove(str(_FOLDER))
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if _hidden and _hidden.loader:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))

# The invitation is for this program alone. What it starts in turn gets a new one, or none.
_invitation = json.loads(os.environ.pop("COMPILEWATCH_JOIN", "{}"))
if _invitation.get("prefix") == sys.prefix:  # Another environment has another torch, or none.
    runpy.run_path(str(_FOLDER.with_name("start.py")))["load"]("execute").join_as_program(_invitation)
