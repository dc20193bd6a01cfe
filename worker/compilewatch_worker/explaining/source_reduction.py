"""Reduces a script's Python source, for a failure that its torch calls alone do not show."""

import contextlib
from collections.abc import Callable

from pyflakes.checker import Checker
from pyflakes.messages import UndefinedName
from pysource_minimize import CouldNotMinimize, minimize

from compilewatch_common.bugs import Bug, Metadata, render_bug
from compilewatch_common.syntax import parse_python
from compilewatch_worker.explaining.trials import Trials


def reduce_source(
    original: Bug, meta: Metadata, keeps_assertion: bool, trials: Trials, on_smaller: Callable[[Bug], None]
) -> None:
    """Tell `on_smaller` of each smaller script that fails as the original does.

    With `keeps_assertion`, plain Python must fail on it too.
    """
    allowed = _undefined(original.code)

    def still_fails(code: str) -> bool:
        # Most candidates are nonsense, which is far cheaper to see than to run.
        if "import" not in code or not _undefined(code) <= allowed:
            return False
        bug = Bug(id="repro", script=render_bug(meta, code), meta=meta, files=original.files)
        trial = trials.run(bug)
        if not trials.is_same(trial) or (keeps_assertion and not trial.checks_itself):
            return False
        on_smaller(bug)
        return True

    with contextlib.suppress(CouldNotMinimize):
        minimize(original.code, still_fails, retries=0)


def _undefined(code: str) -> set[object]:
    messages = Checker(parse_python(code)).messages
    return {each.message_args for each in messages if isinstance(each, UndefinedName)}
