"""A suite's project as it travels: one zip file, with its source or wheel, and with its tests and data."""

import re
from collections.abc import Iterable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from compilewatch_common.files import decode

SOURCE, TREE = "project", "tree"
"""The archive's two folders. Tests run in the second, so that they import the package that was built."""
MAX_PROJECT_BYTES = 20 * 10**6
PYTEST_CONFIGS = ("pytest.toml", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")
_OF_THE_BUILD = re.compile(r"torch|triton|pytorch-triton")
_FOLLOWS_THE_BUILD = re.compile(r"torch.*|.*triton.*|nvidia-.*|xformers")


def without_torch(requirements: Iterable[str]) -> list[str]:
    """Keep the requirements that can be installed beside a build: not torch itself, an extra's or a URL."""
    kept = []
    for text in requirements:
        try:
            parsed = Requirement(text)
        except InvalidRequirement:
            continue
        is_ours = _OF_THE_BUILD.fullmatch(canonicalize_name(parsed.name))
        if not (is_ours or parsed.url or "extra" in str(parsed.marker)):
            kept.append(str(parsed))
    return kept


def can_be_pinned(package: str) -> bool:
    """Say whether one version of a package can serve every build, as torchvision's cannot."""
    return not _FOLLOWS_THE_BUILD.fullmatch(canonicalize_name(package))


def read_test_file(content: bytes, name: str) -> str:
    """Decode a file of tests, alike on the server and on a worker, since its tests' revisions hash it."""
    return decode(content, name).rstrip() + "\n"
