"""The checks that are added to a script."""

import ast
from pathlib import Path

from compilewatch_worker import harness
from compilewatch_worker.explaining import checks


def test_a_script_can_check_each_setting_that_the_harness_compares():
    # The harness's table is read as text, since importing it takes torch.
    source = ast.parse(Path(harness.__file__).with_name("thread_state.py").read_text())
    [questions] = [
        node.value
        for node in source.body
        if isinstance(node, ast.AnnAssign) and node.target.id == "_QUESTIONS"
    ]
    assert {key.value for key in questions.keys} == checks._STATES.keys()
