"""Turns an explanation into the files that a maintainer takes away."""

import ast
import base64
import re

from compilewatch_common.bugs import SCRIPT_NAME, Bug
from compilewatch_common.explanations import Explanation
from compilewatch_common.syntax import parse_python, unparse

TEXT_FILES = (SCRIPT_NAME, "test_regression.py", "issue.md", "graph.txt", "generated_code.txt")
_MAX_QUOTED_CODE = 20_000
"""GitHub takes about three times as much in one issue."""


def names(explanation: Explanation) -> list[str]:
    """List those of `TEXT_FILES` that have any content."""
    sources = (*[explanation.repro] * 3, explanation.graph, explanation.code)
    return [name for name, text in zip(TEXT_FILES, sources, strict=True) if text]


def all_files(explanation: Explanation, torch: str) -> dict[str, bytes]:
    """Return the text files, and the repro's own files, by their paths in one folder."""
    bug, found = explanation.as_bug(), {}
    for name, content in bug.files.items() if bug else ():
        # Beside the script for plain Python, and in the bug's own folder for compilewatch.
        found[name] = found[f"{SCRIPT_NAME.removesuffix('.py')}/{name}"] = base64.b64decode(content)
    return found | {name: text.encode() for name, text in text_files(explanation, torch).items()}


def text_files(explanation: Explanation, torch: str) -> dict[str, str]:
    """Return each of `TEXT_FILES` that has any content."""
    bug = explanation.as_bug()
    texts = (
        explanation.repro,
        _regression_test(explanation, bug) if bug else "",
        _issue(explanation, bug, torch) if bug else "",
        explanation.graph,
        explanation.code,
    )
    return {name: text for name, text in zip(TEXT_FILES, texts, strict=True) if text}


def facts(explanation: Explanation) -> list[tuple[str, str]]:
    """List the findings that fit on a line each, with their labels."""
    rows = {
        "Failure": explanation.reason,
        "Operators": ", ".join(explanation.operators),
        "Dtypes": ", ".join(explanation.dtypes),
        "Source": str(explanation.source or ""),
        "Code": (explanation.source and explanation.source.code) or "",
        "Culprit": str(explanation.culprit),
        "Guard": explanation.culprit.guard or "",
        "Workaround": explanation.workaround or "none was found",
    }
    return [(label, text) for label, text in rows.items() if text]


class _InTestCase(ast.NodeTransformer):
    """Rewrites a script's comparisons as those of PyTorch's `TestCase`."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if unparse(node.func) == "torch.testing.assert_close":
            node.func = ast.Attribute(ast.Name("self"), "assertEqual")
            for keyword in node.keywords:
                keyword.arg = keyword.arg and keyword.arg.replace("check_", "exact_")
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        return node  # `self` means something else in there.


def _regression_test(explanation: Explanation, bug: Bug) -> str:
    """Write the repro as a test in the style of PyTorch's own suite."""
    tree = parse_python(bug.code)
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    body = [_InTestCase().visit(node) for node in tree.body if node not in imports]
    shared = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    area = "inductor" if explanation.culprit.layer == "inductor" else "dynamo"
    name = "_".join([*explanation.operators[:3], explanation.kind or "repro"])
    test = ast.parse(f"class ReproTests(TestCase):\n    def test_{name}(self): pass").body[0]
    test.body[0].body = [*([ast.Global(sorted(shared))] if shared else []), *body]  # type: ignore[attr-defined]
    advice = [f"Run it with {name}={value!r}." for name, value in bug.meta.env.items()]
    if bug.meta.files:
        advice.append(f"It needs these files in the working folder: {', '.join(bug.meta.files)}.")
    if not explanation.checks_itself:
        advice.append(f"Add an assertion: the repro has none that catches {explanation.signature!r}.")
    lines = [
        f'# Owner(s): ["module: {area}"]',
        *(f"# {each}" for each in advice),
        *map(unparse, imports),
        f"from torch._{area}.test_case import run_tests, TestCase\n\n",
        unparse(test).replace(":\n\n", ":\n", 1),
        '\n\nif __name__ == "__main__":\n    run_tests()\n',
    ]
    return "\n".join(lines)


def _issue(explanation: Explanation, bug: Bug, torch: str) -> str:
    """Write a report under the headings of PyTorch's form for compiler bugs."""
    parts = [
        f"# {quoted(bug.title)}",
        "### Describe the bug",
        _fenced(bug.code, "python"),
        "\n".join(
            f"- {label}: {quoted(text)}"
            for label, text in facts(explanation)
            if label not in ("Source", "Code")
        ),
    ]
    if bug.meta.env or bug.meta.files:
        needs = [*(f"{name}={value}" for name, value in bug.meta.env.items()), *bug.meta.files]
        parts.append(f"The script needs {', '.join(map(quoted, needs))}.")
    if explanation.elements:
        rows = [f"| {e.index} | {quoted(e.eager)} | {quoted(e.compiled)} |" for e in explanation.elements]
        parts.append("\n".join(["| element | eager | compiled |", "|---|---|---|", *rows]))
    for label, text in (("Graph", explanation.graph), ("Generated code", explanation.code)):
        if 0 < len(text) <= _MAX_QUOTED_CODE:
            parts.append(f"<details><summary>{label}</summary>\n\n{_fenced(text, 'python')}\n\n</details>")
    return "\n\n".join([*parts, "### Versions", f"torch {quoted(torch)}"]) + "\n"


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def quoted(text: str) -> str:
    """Put text into a code span that it cannot leave."""
    ticks, padding = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{padding}{' '.join(text.split())}{padding}{ticks}"


def _fenced(text: str, language: str) -> str:
    return f"{_ticks(text, 3)}{language}\n{text.rstrip()}\n{_ticks(text, 3)}"
