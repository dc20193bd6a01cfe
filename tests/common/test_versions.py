import subprocess
import sys

import pytest

from compilewatch_common.errors import CompilewatchError, NotFound
from compilewatch_common.versions import parse_version, pick_version, read_version, resolve_version

NEW_YEAR, NEWEST = "2.11.0.dev20260101", "2.11.0.dev20260102"
BUILDS = ["2.7.1", "2.8.0", "2.8.1", "2.10.0", "2.11.0rc1", NEW_YEAR, NEWEST]


@pytest.mark.parametrize(
    ("build", "spellings"),
    [
        ("2.8.1", ["2.8", "torch 2.8", "torch==2.8", " PyTorch v2.8 ", "torch == 2.8.*", '"torch==2.8"']),
        (
            "2.8.0",
            ["2.8.0+cu126", "2.8.0 cu126", "torch-2.8.0", "PyTorch version: 2.8.0+cpu", "torch\xa02.8.0"],
        ),
        (NEW_YEAR, ["2026-01-01", "20260101", "dev20260101", "nightly 2026-01-01", f"torch=={NEW_YEAR}+cpu"]),
        (NEWEST, ["nightly", "Nightly", "torch nightly", "latest nightly"]),
        ("2.10.0", ["latest", "LATEST", "stable"]),
    ],
)
def test_a_build_is_found_however_it_is_typed(build, spellings):
    for text in spellings:
        assert pick_version(text, BUILDS) == resolve_version(text, BUILDS) == build, text


@pytest.mark.parametrize(
    "text", ["", "torch", "newest", "torch>=2.8", "2026-13-01", "torchvision 0.23", "2.x"]
)
def test_what_is_no_version_is_refused_with_examples(text):
    with pytest.raises(CompilewatchError, match=r"is not a version; try 2\.8"):
        read_version(text)


def test_an_unknown_build_keeps_its_number_but_a_date_or_word_has_none():
    assert (pick_version("torch 2.9", BUILDS), resolve_version("torch 2.9", BUILDS)) == (None, "2.9")
    for text, builds in (("2026-01-03", BUILDS), ("nightly", ["2.8.0"]), ("latest", [NEWEST])):
        with pytest.raises(NotFound):
            resolve_version(text, builds)
        with pytest.raises(CompilewatchError, match="not a version number"):
            parse_version(text)


def test_the_parser_loads_nothing_heavy():
    code = "import sys, compilewatch_common.versions; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"sqlalchemy", "pydantic", "httpx"}.intersection(loaded)
