"""What a report says that its repro was run with: the torch version, and environment variables."""

import re

from packaging.version import InvalidVersion, Version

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
_VERSION = r"v?([12]\.\d{1,2}(?:\.\d{1,2})?(?:(?:a|b|rc)\d{1,3})?(?:\.dev\d{8})?(?:\+\w[\w.]{0,40})?)(?!\d)"
_IN_ORDER_OF_TRUST = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"\b(?:py)?torch(?: version|\.__version__)[\s:=*`'\"|]{{1,8}}{_VERSION}",
        rf"(?<![\w-])torch==?{_VERSION}",
        rf"^[#* ]{{0,8}}Versions?[*: ]{{0,4}}\n[\s`'*-]{{0,12}}(?:(?:py)?torch[\s:=`-]{{1,4}})?{_VERSION}",
        rf"\b(?:fails|failing|broken|crashes) (?:on|in|with|since) (?:(?:py)?torch )?{_VERSION}",
        rf"\b(?:on|in|with|since) (?:(?:py)?torch )?{_VERSION},? it (?:fails|crashes)",
        rf"(?<![\w/-])(?:py)?torch[ :=*`|(-]{{1,6}}(?:nightly[ (`]{{1,3}})?{_VERSION}",
        rf"(?<![\w.])(?=\d\.\d+\.\d+(?:\.dev\d{{8}}|a0\+git|\+c[pu])){_VERSION}",
    )
]


def reported_version(text: str) -> str | None:
    """Find the report's PEP 440 version, as written. "main", "nightly" and links name none."""
    for pattern in _IN_ORDER_OF_TRUST:
        for match in pattern.finditer(text):
            version = match[1].rstrip("._")
            try:
                Version(version)
            except InvalidVersion:
                continue
            return version
    return None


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
