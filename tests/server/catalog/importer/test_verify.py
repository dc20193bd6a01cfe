"""`add --verify` on a real build."""

import json

import pytest

from tests.server.catalog.importer.samples import fenced, report
from tests.support.processes import compilewatch

pytestmark = [pytest.mark.torch, pytest.mark.scenario]


def example(line):
    function = f"def f(x):\n    {line}\n    return x + 1\n"
    return fenced(f"import torch\n{function}torch.compile(f, backend='eager')(torch.ones(2))\n")


def test_of_two_examples_the_one_that_breaks_the_graph_is_kept(tmp_path, torch_wheel):
    (tmp_path / "wheels").mkdir()
    (tmp_path / "wheels" / torch_wheel.name).symlink_to(torch_wheel)
    (tmp_path / "lab.toml").write_text('data = "data"\n[[channel]]\nname = "lab"\nindex = "wheels"\n')
    body = example("x = x.sin()") + "Also:\n" + example("print(x)")
    (tmp_path / "report.md").write_text(report(body, "A needless graph break"))
    arguments = ("--verify", "--json", "--upstream", "7", "--config", tmp_path / "lab.toml")
    done = compilewatch("add", tmp_path / "report.md", *arguments)
    kept = json.loads(done.stdout)
    assert (kept["id"], kept["max_graph_breaks"], kept["further_examples"]) == ("pt7-2", 0, [])
    assert [run["reproduced"] for run in kept["verified"]] == [True]
    assert [path.name for path in (tmp_path / "data" / "catalog").iterdir()] == ["pt7-2.py"]
