"""A small library with pytest tests of its own."""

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
