"""Choosing the repro among a report's snippets, and making it runnable."""

import ast
import re
from dataclasses import dataclass, field

from compilewatch_common.errors import BadFile
from compilewatch_common.syntax import dotted
from compilewatch_server.catalog.importer import compiling, imports, minifier
from compilewatch_server.catalog.importer.controls import without_marked_controls
from compilewatch_server.catalog.importer.entry import (
    with_compile_restored,
    with_entry_point,
    with_trigger_restored,
)
from compilewatch_server.catalog.importer.joining import Script
from compilewatch_server.catalog.importer.models import downloads
from compilewatch_server.catalog.importer.naming import fingerprint
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.snippets import Snippet
from compilewatch_server.catalog.importer.wording import says_it_fails, says_it_works

# The bound keeps the work linear in a report's size.
_MOST_CANDIDATES = 12

_READERS = {"open", "np.load", "Image.open", "aoti_load_package", "torch._inductor.aoti_load_package"}
_READERS |= {"torch.load", "torch.export.load", "torch.jit.load"}
_WRITES = re.compile(r"""save\w*\(|_and_package\(|\.dump\(|\.write\w*\(|["'][wa]b?["']""")
NEVER_COMPILES = "the code never uses torch.compile, torch.export or another way to compile"


class NoRepro(BadFile):
    """The report holds nothing that could run as a bug."""

    def __init__(self, source: object, why: str) -> None:
        super().__init__(source, None, f"no usable repro: {why}")
        self.why = why


@dataclass
class Repro:
    """A repaired script, the post that it came from, and what was done to it."""

    program: Program
    post: int = 0
    notes: list[str] = field(default_factory=list)
    obstacle: str | None = None
    """Why it cannot run."""
    trail: str = ""
    """What the report says just below it."""


def repair(program: Program, table: dict[str, str], *, trust_imports: bool = False) -> Repro:
    """Make a program runnable, taking missing imports from `table`."""
    notes: list[str] = []
    program = minifier.without_minifier(program, notes)
    program = with_trigger_restored(program, notes)
    program = with_compile_restored(program, notes)
    program = with_entry_point(program, notes)
    program = without_marked_controls(program, notes)
    program = imports.with_missing_imports(program, table, notes)
    program = imports.without_needless_imports(program, notes)
    if not compiling.calls_compiled(program):
        notes.append("The code never calls what it compiles.")
    return Repro(program, notes=notes, obstacle=_obstacle(program, trust_imports))


def find_repros(snippets: list[Snippet]) -> list[Repro]:
    """List the best repro, and then the other examples that can run and are no controls.

    The best has an obstacle if none can run. The list is empty if no snippet mentions compiling.
    """
    places = [place for place, snippet in enumerate(snippets) if compiling.MENTION.search(snippet.code)]
    scripts = [Script(snippets, place) for place in places[:_MOST_CANDIDATES]]
    candidates = [(script, _repro_from(script)) for script in scripts]
    if not candidates:
        return []
    chosen, best = min(candidates, key=lambda candidate: _drawbacks(*candidate))
    found, taken = {fingerprint(best.program.code): best}, set(chosen.parts)
    for script, repro in candidates:
        if script.anchor.is_meant_to_fail and script is not chosen:
            best.notes.append("Left out a control that is meant to fail.")
        elif not (
            repro.obstacle or script.anchor in taken or _is_said_to_work(script) or _is_switched_off(script)
        ):
            found.setdefault(fingerprint(repro.program.code), repro)
            taken.update(script.parts)
    return list(found.values())


def _repro_from(script: Script) -> Repro:
    repro = repair(script.program(), script.imports)
    repro.post, repro.trail = script.anchor.post, "\n".join(script.parts[-1].trail)
    broken = [complaint for part in script.parts for complaint in part.broken]
    if repro.obstacle and (causes := broken or script.broken_definitions(repro.program.undefined)):
        repro.obstacle = causes[0]
    repro.notes += [f"Left out a statement: {complaint}." for complaint in broken[:3]]
    if script.variant:
        repro.notes.insert(0, "Put the failing variant into the script that the report says works.")
    if len(script.parts) > 1:
        repro.notes.insert(0, f"Joined {len(script.parts)} pieces of code.")
    if repro.post:
        repro.notes.insert(0, f"Took the repro from comment {repro.post}.")
    return repro


def _drawbacks(script: Script, repro: Repro) -> tuple[bool, ...]:
    """List a repro's drawbacks, worst first. A comment's may hide the bug, so it must be easier to run."""
    program, anchor = repro.program, script.anchor
    return (
        bool(repro.obstacle),
        not compiling.compiles(program, program.nodes),
        not compiling.calls_compiled(program),
        anchor.is_meant_to_fail or _is_said_to_work(script),
        _is_switched_off(script),
        downloads(program),
        bool(imports.third_party(program)[0]),
        minifier.is_minified(anchor.program),
        anchor.post > 0,
        bool(anchor.broken),
        not any("torch" in part.program.imported for part in script.parts),
        not says_it_fails(anchor.lead),
    )


def _is_switched_off(script: Script) -> bool:
    """Tell whether it compiles only in comments, as a control beside the real repro does."""
    return not any(compiling.compiles(part.program, part.program.nodes) for part in script.parts)


def _is_said_to_work(script: Script) -> bool:
    anchor = script.anchor
    opening_comment = anchor.code.partition("\n")[0] if anchor.code.startswith("#") else ""
    return not script.variant and (says_it_works(anchor.lead) or says_it_works(opening_comment))


def _obstacle(program: Program, trust_imports: bool) -> str | None:
    if not compiling.compiles(program, program.nodes):
        return NEVER_COMPILES
    if not compiling.compiles(program, program.live_nodes):
        return "the code defines what to compile, but never calls it and gives no inputs"
    if program.undefined:
        return f"the code uses {', '.join(sorted(program.undefined)[:5])} without defining it"
    if not trust_imports and (unknown := imports.third_party(program)[1]):
        return (
            f"the code imports {', '.join(unknown[:5])}, which is not a known package; "
            "save it as a script and list the package under `dependencies`"
        )
    if not _WRITES.search(program.code):
        for call in program.calls:
            if dotted(call.func) in _READERS and call.args and isinstance(call.args[0], ast.Constant):
                return f"the code reads the file {call.args[0].value!r}, which the report does not include"
    return None
