"""How many bugs `exposure` lists for twenty real models, and whether it finds ten hidden bugs.

    python benchmarks/exposure.py [--torch VERSION...] [--python VENV/bin/python]

The models' operators are read from a recording, so this takes seconds and needs no torch. `--python` makes
the recording again first, with an interpreter that has torch, transformers and torchao. It exits 1 if a model
has more than three bugs, or if a hidden bug is not among the first three on the version of the recording.
"""

import argparse
import contextlib
import json
import sys
import tempfile
from pathlib import Path

from hidden_bugs import HIDDEN, model
from real_models import FIRST_TEN, SECOND_TEN

from compilewatch.check import in_order
from compilewatch.leads import search
from compilewatch_common.bugs import Bug
from compilewatch_common.catalog import load_catalog
from compilewatch_common.exposure import Features
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_common.settings import load_settings
from compilewatch_common.tasks import Judge
from compilewatch_common.versions import parse_version
from compilewatch_server.operations.bundled import load_bundled
from compilewatch_worker.running.worker import Setup, Worker

MOST_LISTED = 3
RECORDING = Path(__file__).with_name("exposure_recording.json")
MODELS = FIRST_TEN | SECOND_TEN
SCRIPTS = MODELS | {bug: model(hidden, 'backend="eager"') for bug, hidden in HIDDEN.items()}


def record(python: Path) -> None:
    """Run every script, and save the operators and dtypes of its graphs."""
    tasks = [Judge(bug=Bug(id="model", script=script)) for script in SCRIPTS.values()]
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Worker(load_settings(data=Path(folder)))) as worker,
    ):
        outcomes = list(in_order(worker, Setup(python.absolute(), "cpu"), tasks, lambda *_: None))
    graphs = {}
    for name, outcome in zip(SCRIPTS, outcomes, strict=True):
        if not outcome.operators:
            sys.exit(f"no graph of {name} was captured: {outcome.reason}")
        graphs[name] = {"operators": " ".join(outcome.operators), "dtypes": " ".join(outcome.dtypes)}
    RECORDING.write_text(
        json.dumps({"torch": outcomes[0].environment.torch, "graphs": graphs}, indent=1) + "\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", nargs="+", default=[], help="Also look the models up on these versions.")
    parser.add_argument("--python", type=Path, help="Record the operators again with this interpreter.")
    options = parser.parse_args()
    if options.python:
        record(options.python)
    recording = json.loads(RECORDING.read_text())
    known = load_bundled(load_catalog([BUNDLED_CATALOG]).bugs)

    def listed(name: str, torch: str) -> list[str]:
        graph = recording["graphs"][name]
        features = Features.of(graph["operators"].split(), graph["dtypes"].split(), SCRIPTS[name])
        return [match.bug for match in search(features, known, parse_version(torch), "cpu").matches]

    most = 0
    for torch in (recording["torch"], *options.torch):
        found = {name: listed(name, torch) for name in MODELS}
        counts = [len(bugs) for bugs in found.values()]
        most = max(most, *counts)
        print(
            f"torch {torch}: {sum(counts)} listed, at most {max(counts)}; none for {counts.count(0)} models"
        )
        for name in filter(found.get, found):
            print(f"  {name}: {', '.join(found[name])}")
    hidden = {bug: listed(bug, recording["torch"]) for bug in HIDDEN}
    missed = [bug for bug, bugs in hidden.items() if bug not in bugs[:MOST_LISTED]]
    alone = sum(bugs == [bug] for bug, bugs in hidden.items())
    print(f"hidden bugs: {len(HIDDEN) - len(missed)} of {len(HIDDEN)} found, {alone} alone; missed: {missed}")
    sys.exit(most > MOST_LISTED or bool(missed))


if __name__ == "__main__":
    main()
