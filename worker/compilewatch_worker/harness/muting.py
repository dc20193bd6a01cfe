"""Lets an eager pass go on past statements that may fail only because nothing was compiled.

The script's file stays as it is. The statements are wrapped in `try` when its syntax tree is compiled.
"""

from __future__ import annotations

import ast
import builtins
import itertools
import sys
from typing import Any, Callable

from . import lanes
from .recording import Recorder, describe_exception, script_frames

LOADERS = ("runpy", "_pytest.assertion.rewrite")
"""The modules that compile a script in a spawned child, and under pytest."""
_HANDLER = "__compilewatch_pass_over__"
_ENDS_ON_PURPOSE = ("Skipped", "SkipTest", "XFailed", "KeyboardInterrupt")


def compiler(run: dict[str, Any], recorder: Recorder) -> Callable[..., Any]:
    """Return a stand-in for `compile` that mutes the statements which the run names by their first lines."""
    script, foreseen = run["script"], set(run["muted"])
    muted = foreseen.union(run["passed_over"])
    reported: set[tuple[int, ...]] = set()

    def pass_over() -> None:
        error: Any = sys.exc_info()[1]
        is_success = isinstance(error, SystemExit) and not error.code
        if lanes.current.lane.depth or is_success or type(error).__name__ in _ENDS_ON_PURPOSE:
            raise error
        lanes.current.lane.is_adrift = True
        here, *outer = (frame.f_lineno for frame in script_frames(script))
        if (here, *outer) not in reported:
            reported.add((here, *outer))
            raised = describe_exception(error, script)
            raised["lines"][:0] = reversed(outer)
            recorder.emit("passed_over", raised=raised, is_foreseen=here in foreseen)

    def compile_muted(source: Any, filename: Any, mode: str, **options: Any) -> Any:
        if muted and str(filename) == script:
            source = source if isinstance(source, ast.AST) else ast.parse(source, script)
            _mute(source, muted)
        return compile(source, filename, mode, **{**options, "dont_inherit": True})

    setattr(builtins, _HANDLER, pass_over)
    return compile_muted


def _mute(node: ast.AST, lines: set[int]) -> None:
    for field, block in ast.iter_fields(node):
        if not (isinstance(block, list) and block and hasattr(block[0], "_fields")):
            continue
        if not isinstance(block[0], ast.stmt):
            for part in filter(None, block):  # Handlers of exceptions, and the cases of a `match`.
                _mute(part, lines)
            continue
        statements: list[ast.stmt] = []
        # pytest makes several statements of one `assert`, and they all keep its line.
        for line, group in itertools.groupby(block, lambda statement: statement.lineno):
            body = list(group)
            for statement in body:
                _mute(statement, lines - {line} if line in lines else lines)
            statements += [_guarded(body)] if line in lines else body
        setattr(node, field, statements)


def _guarded(body: list[ast.stmt]) -> ast.stmt:
    guard: Any = ast.parse(f"try: pass\nexcept BaseException: {_HANDLER}()").body[0]
    for node in ast.walk(guard):
        ast.copy_location(node, body[0])
    guard.body = body
    return guard  # type: ignore[no-any-return]
