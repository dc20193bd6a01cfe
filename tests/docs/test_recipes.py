import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from compilewatch_server.db.models import UpstreamRow, now
from tests.support.factories import CODE, store, store_history

MANUAL = (Path(__file__).parents[2] / "docs/guides/write-a-bot.md").read_text()
RECIPES = {
    title: (language, code)
    for title, language, code in re.findall(r"^## (.+?)\n.*?^```(\w+)\n(.*?)^```", MANUAL, re.M | re.S)
}
TRACEBACK = """\
Traceback (most recent call last):
  File "/venv/lib/python3.12/site-packages/torch/_inductor/ir.py", line 12, in lower
    raise ValueError(message)
ValueError: cannot lower this operator
"""


@pytest.mark.database("sqlite")
def test_every_recipe_does_what_it_says(service, site, token, fixed_bug, tmp_path):
    tried = set()

    def run(title, given="", status=0, **variables):
        tried.add(title)
        language, code = RECIPES[title]
        variables |= {"API": f"{site}/api/v1", "TOKEN": token, "PATH": os.environ["PATH"]}
        command = [{"python": sys.executable, "sh": "sh"}[language], "-c", code]
        done = subprocess.run(
            command, input=given, env=variables, cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert (done.returncode, done.stderr) == (status, "")
        return done.stdout.strip()

    with service.database.write() as session:
        session.add(UpstreamRow(reference="pytorch/pytorch#183370", state="open", checked_at=now()))
    store_history(service, {"2.13.0": "PPPPPP"}, bug="pt183370", channel="release-cpu")
    service.repeat("assess", lambda: service.assess() or 0.1)

    assert run("Check a version in CI", TORCH="2.12.0+cu121") == "2.12.0 pass measured"
    assert run("Check a version in CI", status=1, TORCH="2.11.0") == "2.11.0 fail measured"
    assert run("Keep a workaround to the affected releases") == "cpu: torch>=2.10.0,<2.12.0"
    assert run("List open issues that are fixed") == "pytorch/pytorch#183370 is fixed in 2.12.0"
    assert run("Look up a traceback", TRACEBACK).startswith("pt183370 Fails from 2.10.0 to 2.11.0")
    assert run("Bisect and wait") == "Narrowed to the adjacent builds 2.11.0 and 2.12.0."
    assert run("Add a bug", CODE.replace("sin", "cos")).startswith("added ")
    assert [run("Download a spreadsheet when it has changed") for _ in range(2)] == ["200", "304"]
    assert len((tmp_path / "history.csv").read_text().splitlines()) == 6

    assert run("Follow the feed") == "final pt183370 regressed in 2.10.0\nfinal pt183370 fixed in 2.12.0"
    store(service, "2.12.0", "F", bug="pt183370", channel="release-cpu")
    assert run("Follow the feed") == "withdrawn pt183370 fixed in 2.12.0"
    assert tried == RECIPES.keys()
    assert MANUAL.count("```") == 2 * len(RECIPES)
