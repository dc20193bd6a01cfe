"""A small library with pytest tests of its own."""

from sqlalchemy import select

from compilewatch_common.tasks import Listing
from compilewatch_server.db.models import ProjectRow
from compilewatch_server.suites.store import add_listing

PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "tiny"
version = "1.0"
dependencies = ["torch>=99"]
"""
PACKAGE = """
import torch

def layer(name):
    return torch.compile(getattr(torch, name))
"""
CONFTEST = """
import pathlib, pytest, torch

@pytest.fixture
def values():
    return torch.linspace(-1, 1, int(pathlib.Path(__file__).with_name("size.txt").read_text()))
"""
TESTS = """
import pytest
from tiny import layer

@pytest.mark.parametrize("name", ["sinh", "tanh"])
def test_layer(values, name):
    assert layer(name)(values).shape == values.shape
"""


def write_project(folder, **more):
    files = {
        "pyproject.toml": PYPROJECT,
        "tiny/__init__.py": PACKAGE,
        "tests/conftest.py": CONFTEST,
        "tests/size.txt": "32",
        "tests/test_layers.py": TESTS,
    }
    for name, text in (files | {f"tests/{name}.py": text for name, text in more.items()}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def list_tests(service, build, **found):
    """Look at the suites' projects again, and give each that has changed these tests."""
    service.ledger.sources["listings"].poll()
    with service.database.write() as session:
        for project in session.scalars(select(ProjectRow).filter_by(listed_at=None)).all():
            add_listing(session, project, build, Listing(**found))
    service.assess()
