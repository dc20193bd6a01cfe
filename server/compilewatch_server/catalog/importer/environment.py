"""The environment variables that a report says its repro was run with."""

import re

from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.wording import says_it_fails, says_it_works

# A report may set only what steers torch and its libraries: never `PATH`, `LD_PRELOAD` or the like.
_RELEVANT = re.compile(
    r"(TORCH|PYTORCH_|INDUCTOR_|TRITON_|ATEN_|OMP_|MKL_|ONEDNN_|DNNL_|CUBLAS_)\w+"
    r"|CUDA_LAUNCH_BLOCKING|NVIDIA_TF32_OVERRIDE|PYTHONHASHSEED"
)
# These only log, name a place on the reporter's machine, or would switch off the thing under test.
_UNWANTED = re.compile(
    r".*(_LOGS?|VERBOSE|DEBUG|_TRACE|STACKTRACES|_DIR|_PATH|_HOME|_REPRO_|_TEST_|SUPPRESS_ERRORS|_VERSION|_ARCH_LIST)"
    r"|TORCH(DYNAMO|_COMPILE)_DISABLE$"
)
_SETTING = re.compile(r"""\b([A-Z][A-Z0-9_]++)=("[^"\n]*+"|'[^'\n]*+'|[\w:,+-]++(?:\.\w++)*+)""")
_COMMAND = re.compile(r"\b(python[\d.]*|pytest|torchrun) +[\w./-]|^\W*(export|env) |\\$")
_REQUIRED = re.compile(r"\b(with|set|setting|needs?|requires?|under|when)\b", re.IGNORECASE)


def environment_of(text: str, program: Program, notes: list[str]) -> dict[str, str]:
    """Collect the variables that a report's command lines set, or that its prose asks for."""
    found: dict[str, str] = {}
    assigned = sorted(name for name in program.bound - program.read if _RELEVANT.fullmatch(name))
    for line in text.split("\n"):
        settings = [(name, value.strip("\"'")) for name, value in _SETTING.findall(line) if _is_wanted(name)]
        if not settings or says_it_works(line):
            continue
        is_asked_for = _REQUIRED.search(line) and says_it_fails(line) and not line.startswith("Set ")
        if _COMMAND.search(line) or is_asked_for:
            for name, value in settings:
                found.setdefault(name, value)
    if found:
        notes.append(f"Runs with {' '.join(f'{name}={value}' for name, value in found.items())}.")
    notes += [f"{name} is only a Python variable here, so it has no effect." for name in assigned]
    return found


def _is_wanted(name: str) -> bool:
    return name.isascii() and bool(_RELEVANT.fullmatch(name)) and not _UNWANTED.match(name)
