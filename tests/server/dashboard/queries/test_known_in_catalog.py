"""How well "Is this known?" does on the bundled catalog and history. `-s` prints the figures."""

import gzip
import json
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

from compilewatch_common.catalog import load_catalog
from compilewatch_common.resources import BUNDLED_CATALOG, BUNDLED_HISTORY
from compilewatch_server.dashboard.queries.known import known
from compilewatch_server.db.engine import Database
from tests.support.processes import compilewatch

IN_PROSE = "This goes wrong for me:\n\n```python\n{}\n```\n\nIs it known?"
IN_A_NOTEBOOK = "Here is my code\n!pip install torch\n{}\nand it prints\ntensor([1., 2.])"
SOME_THEN_ALL = pytest.mark.parametrize("step", [12, pytest.param(1, marks=pytest.mark.scenario)])


@pytest.fixture(scope="module")
def look_up(tmp_path_factory):
    """A function from a text to the ids of the bugs that it finds."""
    folder = tmp_path_factory.mktemp("bundled")
    (folder / "config.toml").write_text(f'data = "{folder}"\nchannel = []\n')
    assert compilewatch("import", "--bundled", "--config", folder / "config.toml").returncode == 0
    database = Database(folder)
    with database.read() as session:
        yield lambda text: [item.bug for item in known(session, text).items]
    database.engine.dispose()


@pytest.fixture(scope="module")
def bugs():
    return load_catalog([BUNDLED_CATALOG]).bugs


def pastes(name):
    return tomllib.loads((Path(__file__).parent / "pastes" / f"{name}.toml").read_text())


def missed(look_up, cases):
    """List the cases whose text does not find their bug among the first three."""
    misses = [(bug, text) for bug, text in cases if bug not in look_up(text)[:3]]
    print(f"{len(cases) - len(misses)} of {len(cases)} found; missed: {[bug for bug, _ in misses]}")
    return misses


@SOME_THEN_ALL
@pytest.mark.parametrize("wrapping", [IN_PROSE, IN_A_NOTEBOOK], ids=["prose", "notebook"])
def test_a_bugs_script_finds_it(look_up, bugs, wrapping, step):
    cases = [(name, wrapping.format(bugs[name].code)) for name in sorted(bugs)[::step]]
    assert len(missed(look_up, cases)) <= 0.02 * len(cases)


@SOME_THEN_ALL
def test_a_failing_log_finds_its_bug(look_up, bugs, step):
    owners = defaultdict(set)
    with gzip.open(BUNDLED_HISTORY, "rt") as lines:
        for run in map(json.loads, lines):
            is_failure = run.get("type") == "run" and run["verdict"] == "fail" and run["log"]
            if is_failure and run["bug"] in bugs and run["revision"] == bugs[run["bug"]].revision:
                owners[run["log"]].add(run["bug"])
    cases = sorted((bug, log) for log, its in owners.items() for bug in its)[::step]
    assert cases
    for bug, log in missed(look_up, cases):
        # Three places cannot hold all the bugs whose logs open with the same line, and show nothing more.
        first_line = log.partition("\n")[0].rpartition("CUDA, ")[2] + "\n"
        alike = {each for other, its in owners.items() if first_line in other for each in its}
        assert (len(alike) > 3, "repro.py" in log, bug in look_up(log)) == (True, False, True), bug


@pytest.mark.parametrize(("name", "least"), [("reworded", 27), ("reworded_later", 10)])
def test_a_reworded_report_finds_its_bug(look_up, name, least):
    cases = list(pastes(name).items())
    assert len(cases) - len(missed(look_up, cases)) >= least


@pytest.mark.parametrize(
    ("name", "excused"),
    [
        ("eager", set()),
        ("unrelated", set()),
        # Each of these uses the very feature that a bug is about.
        ("unrelated_later", {"amp", "encoder", "moving_average"}),
    ],
)
def test_an_unrelated_paste_finds_nothing(look_up, name, excused):
    cases = pastes(name)
    matched = {case for case, text in cases.items() if look_up(text)}
    print(f"{len(cases) - len(matched)} of {len(cases)} found nothing; matched: {sorted(matched)}")
    assert matched <= excused
