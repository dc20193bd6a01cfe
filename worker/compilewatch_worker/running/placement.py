"""Decides whether a script runs as it was written, or is moved to this device first."""

import base64
import re
from dataclasses import replace

from compilewatch_common.bugs import Bug
from compilewatch_common.syntax import parse_python
from compilewatch_common.vocabulary import AnyDevice, Device
from compilewatch_worker.oracle.obstacles import lacks_accelerator
from compilewatch_worker.running import moving
from compilewatch_worker.running.passes import Passes

_AUTOCAST_IS_OFF = re.compile(r"but CUDA is not available\. Disabling|imported\. Disabling autocast")


def placed(passes: Passes) -> Passes:
    """Return passes over the script as it is to be judged here.

    A script that names an accelerator may pick its own device, so it is first run as written, in eager.
    """
    bug, device = passes.bug, passes.bench.device
    named = moving.accelerators_named("\n".join([bug.code, *_modules(bug).values()]))
    source: AnyDevice = next((each for each in named if each != device), "cpu")
    if source == device or device not in bug.meta.runs_on:
        return passes
    if not named:
        return _moved_passes(passes, source)
    eager = passes.eager()
    # Autocast for an absent device only warns. Where the bug was reported, that may be the very case.
    is_disabled = device not in bug.meta.devices and bool(_AUTOCAST_IS_OFF.search(eager.output))
    if source != "cpu" and (lacks_accelerator(eager) or is_disabled):
        return _moved_passes(passes, source)
    # A test that is skipped here, or has a case for the CPU, means just that.
    if bug.meta.test or eager.has_used(device) or (source == "cpu" and not eager.calls):
        return passes
    elsewhere = _moved_passes(passes, source)
    return elsewhere if elsewhere.eager().has_used(device) else passes


def _moved_passes(passes: Passes, source: AnyDevice) -> Passes:
    return replace(passes, bug=_moved(passes.bug, source, passes.bench.device), moved_from=source, done={})


def _modules(bug: Bug) -> dict[str, str]:
    files = bug.files.items()
    return {
        name: base64.b64decode(each).decode(errors="replace") for name, each in files if name.endswith(".py")
    }


def _moved(bug: Bug, source: AnyDevice, target: Device) -> Bug:
    """Make the bug that an author would have written for `target`. What cannot be rewritten stays."""
    text = moving.moved(bug.code, source, target)
    try:
        parse_python(text)
    except SyntaxError:
        text = bug.code
    if source == "cpu":
        text = moving.with_default_device(text, target)
    modules = {name: moving.moved(code, source, target) for name, code in _modules(bug).items()}
    files = bug.files | {name: base64.b64encode(code.encode()).decode() for name, code in modules.items()}
    meta = bug.meta.model_copy(update={"devices": [target]})
    return bug.with_code(text).model_copy(update={"meta": meta, "files": files})
