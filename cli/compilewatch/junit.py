"""Writes verdicts as the JUnit XML that CI systems read."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from compilewatch.terminal import inert
from compilewatch_common.outcomes import Outcome

_ELEMENTS = {"fail": "failure", "flaky": "failure", "skip": "skipped", "infra": "error"}


def write_junit(path: Path, rows: Sequence[tuple[str, Outcome]]) -> None:
    counts = Counter(_ELEMENTS.get(outcome.verdict) for _, outcome in rows)
    totals = {
        "tests": len(rows),
        "failures": counts["failure"],
        "errors": counts["error"],
        "skipped": counts["skipped"],
    }
    root = Element("testsuites")
    suite = SubElement(
        root, "testsuite", {name: str(count) for name, count in totals.items()}, name="compilewatch"
    )
    if torch := next((outcome.environment.torch for _, outcome in rows if outcome.environment.torch), None):
        SubElement(SubElement(suite, "properties"), "property", name="torch", value=inert(torch))
    for name, outcome in rows:
        case = SubElement(
            suite, "testcase", _address(inert(name)), time=f"{outcome.timings.compile or 0:.3f}"
        )
        if tag := _ELEMENTS.get(outcome.verdict):
            SubElement(
                case, tag, type=outcome.kind or outcome.verdict, message=inert(outcome.reason)
            ).text = inert(outcome.log)
        else:
            SubElement(case, "system-out").text = inert(outcome.reason)
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _address(name: str) -> dict[str, str]:
    """Split a node id into a class and a name, as pytest's own report does."""
    head, bracket, parameters = name.partition("[")
    file, *parts = head.split("::")
    if not parts:
        return {"classname": "compilewatch", "name": name}
    module = file.removesuffix(".py").replace("/", ".")
    return {
        "classname": ".".join([module, *parts[:-1]]),
        "name": parts[-1] + bracket + parameters,
        "file": file,
    }
