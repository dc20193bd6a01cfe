"""From a report or a script to the text of a catalog file."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath

import tomlkit

from compilewatch_common.bugs import (
    ID_PATTERN,
    MAX_SCRIPT_BYTES,
    SYMPTOM_KINDS,
    Bug,
    Metadata,
    parse_bug,
    render_bug,
)
from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_server.catalog.importer import compiling, imports, markup, naming
from compilewatch_server.catalog.importer.controls import without_eager_call
from compilewatch_server.catalog.importer.devices import devices_of
from compilewatch_server.catalog.importer.environment import environment_of
from compilewatch_server.catalog.importer.exceptions import quoted_exceptions
from compilewatch_server.catalog.importer.failure import (
    ReportedFailure,
    evidence,
    is_about_strides,
    reported_failure,
)
from compilewatch_server.catalog.importer.minifier import is_minified
from compilewatch_server.catalog.importer.models import models_of
from compilewatch_server.catalog.importer.privacy import scrub
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.selection import NEVER_COMPILES, NoRepro, Repro, find_repros, repair
from compilewatch_server.catalog.importer.snippets import find_snippets
from compilewatch_server.catalog.importer.symptoms import propose_symptom
from compilewatch_server.catalog.importer.thread import Thread, is_template_heading, read_thread
from compilewatch_server.catalog.importer.versions import reported_version
from compilewatch_server.github.models import Issue

MAX_REPORT_BYTES = 500_000
_MOST_EXAMPLES = 6

_BLOCK = re.compile(r"^# /// script\n(?:#(?! ///).*+\n)*+(?:# ///\n)?", re.MULTILINE)
_WHOLE_BLOCK = re.compile(r"^# /// script *\n(?:.*\n)*?# /// *\n", re.MULTILINE)
_HAS_CODE = re.compile(
    r"^\W{0,40}(?:import (?!torch\._dynamo$)\w|from [\w.]++ import |def \w++\(|class \w++[(:])", re.MULTILINE
)
_DOUBTS = {
    "Made up the title, as the report has none.": "title",
    "The report names no torch version.": "reported_version",
    "The report does not make clear how the code fails.": "reported_kind",
}
"""The note for each key that a report may leave open."""
_POINTERS = {
    "it names a test in PyTorch's own suite": re.compile(r"\b(?:pytest|python) [^\n]{0,80}\btest_\w"),
    "it links to code elsewhere; save that as a script and add it": re.compile(
        r"gist\.github|colab\.research|pastebin\.|/blob/|/files/"
    ),
}


@dataclass(frozen=True)
class Draft:
    """A bug made from a report, and not yet saved."""

    bug: Bug
    notes: list[str]
    """What was repaired or guessed, for the person who adds the bug to check."""
    examples: list["Draft"] = field(default_factory=list)
    """If the report has several examples, a draft of each, starting with this one."""
    is_further_example: bool = False
    """Whether it may stand in the catalog beside another bug of its upstream issue."""


def draft_from_text(
    text: str, *, source: object, upstream: str | None = None, files: Mapping[str, str] | None = None
) -> Draft:
    """Draft a bug from a saved report or a script, which `source` names in messages.

    `files` are the helper files of a script that lists some, as in `Bug.files`.
    Raises `NoRepro` if it holds nothing to run, and `BadFile` if it is too large or not text.
    """
    if len(text) > MAX_REPORT_BYTES or len(text.encode(errors="replace")) > MAX_REPORT_BYTES:
        raise BadFile(source, None, f"larger than the limit of {MAX_REPORT_BYTES:,} bytes")
    if "\0" in text:
        raise BadFile(source, None, "this is binary data, not text")
    if upstream and not re.fullmatch(r"[\w.-]+/[\w.-]+#\d{1,12}", upstream):
        raise BadFile(source, None, f"the upstream issue must look like owner/repo#123, not {upstream!r}")
    text = markup.normalize(text)
    try:
        if script := _as_script(text, source, files):
            return _from_script(script, source, upstream)
        thread = read_thread(text)
        if upstream and upstream != thread.upstream:
            thread = replace(thread, upstream=upstream, state=None if thread.upstream else thread.state)
        return _from_thread(thread, source)
    except RecursionError as error:
        raise NoRepro(source, "the code is nested too deeply") from error


def draft_from_paste(text: str, upstream: str | None = None, files: Mapping[str, str] | None = None) -> Draft:
    """Draft a bug from text that has no file's name. A refusal is a plain clause, for a form to show."""
    try:
        return draft_from_text(text, source="", upstream=upstream, files=files)
    except BadFile as error:
        raise CompilewatchError(refusal_clause(error)) from error


def refusal_clause(error: BadFile) -> str:
    """Say why a report was refused, without naming where it came from."""
    if isinstance(error, NoRepro):
        return error.why
    cause = f"the report is {error.cause}" if error.cause.startswith("larger") else error.cause
    return f"{cause} (line {error.line})" if error.line else cause


def draft_from_issue(issue: Issue) -> Draft:
    """Draft a bug from a GitHub issue. Comments beyond the size limit are left unread."""
    posts, size = [], 0
    for post in [issue.body, *issue.comments]:
        size += len(post.encode(errors="replace"))
        if size <= MAX_REPORT_BYTES:
            posts.append(markup.normalize(post).replace("\0", ""))
    thread = Thread(posts or [""], markup.normalize(issue.title), str(issue.ref), issue.state, issue.labels)
    try:
        return _from_thread(thread, issue.ref)
    except RecursionError as error:
        raise NoRepro(issue.ref, "the code is nested too deeply") from error


def amended(draft: Draft, keys: Mapping[str, object]) -> Draft:
    """Return a draft with some keys of its block set, or removed if None. The doubts that they settle go."""
    old = draft.bug
    notes = [note for note in old.meta.notes if _DOUBTS.get(note) not in keys]
    script = _with_keys(old.script, {**keys, "notes": notes or None}) if keys else old.script
    name = naming.bug_id(old.meta.upstream, str(keys["title"]), old.code) if "title" in keys else old.id
    return Draft(parse_bug(name, script, "the script", old.files), notes)


def _as_script(text: str, source: object, files: Mapping[str, str] | None) -> Bug | None:
    """Parse the text as a script, or return None if it is a report."""
    try:
        script = parse_bug(PurePath(str(source)).stem or "<id>", text, source, files)
    except BadFile:
        if text.lstrip().startswith("# /// script") or (str(source).endswith(".py") and ">>>" not in text):
            raise
        return None
    is_markdown = any(line.startswith("##") and is_template_heading(line) for line in text.split("\n"))
    # A sentence such as "torch.compile is slow" is valid Python too.
    has_code = script.files or ("(" in text and compiling.MENTION.search(text))
    return script if has_code and not is_markdown else None


def _from_script(script: Bug, source: object, upstream: str | None) -> Draft:
    stem = PurePath(str(source)).stem
    is_named = str(source).endswith(".py") and re.fullmatch(ID_PATTERN, stem)
    if script.meta.model_fields_set - {"dependencies"}:
        # Already a catalog file: its author has decided everything.
        text = _with_upstream(script, upstream, source) if upstream else script.script
        upstream = script.meta.upstream or upstream
        name = stem if is_named and not upstream else naming.bug_id(upstream, script.title, script.code)
        return Draft(parse_bug(name, text, source, script.files), [])
    declared = [item for item in script.meta.dependencies if not re.match(r"(torch|triton)(?![\w-])", item)]
    repro = repair(Program(script.code), imports.STANDARD_IMPORTS, trust_imports=bool(declared))
    docstring = (ast.get_docstring(repro.program.tree) or "").partition("\n")[0]
    comments = (line[1:] for line in script.code.split("\n")[:5] if line.startswith("# "))
    upstream = upstream or read_thread("\n".join(comments)).upstream
    # The minifier's file names say nothing about the bug.
    is_titled = is_named and not is_minified(Program(script.code))
    thread = Thread([script.code], docstring or (stem if is_titled else None), upstream)
    return _draft(thread, repro, source, declared)


def _with_upstream(script: Bug, upstream: str, source: object) -> str:
    """Write the upstream issue into a catalog file's block, and change nothing else."""
    if (own := script.meta.upstream) and own.lower() != upstream.lower():
        raise BadFile(source, None, f"the script's block names {own} as its upstream issue, not {upstream}")
    return script.script if own else _with_keys(script.script, {"upstream": upstream})


def _with_keys(script: str, keys: Mapping[str, object]) -> str:
    def changed(block: re.Match[str]) -> str:
        document = tomlkit.parse("".join(re.findall(r"^#? ?(.*\n)", block[0], re.MULTILINE)[1:-1]))
        table = document.setdefault("tool", {}).setdefault("compilewatch", {})
        for key, value in keys.items():
            table.pop(key, None) if value is None else table.update({key: value})
        lines = ["/// script", *document.as_string().rstrip("\n").split("\n"), "///"]
        return "".join(f"# {line}".rstrip() + "\n" for line in lines)

    return _WHOLE_BLOCK.sub(changed, script, count=1)


def _from_thread(thread: Thread, source: object) -> Draft:
    text = "\n".join(thread.posts)
    snippets = find_snippets(thread.posts) if compiling.MENTION.search(text) else []
    if repros := find_repros(snippets):
        numbered = enumerate(repros[:_MOST_EXAMPLES], 1)
        all_code = "\n".join(repro.program.code for repro in repros)
        examples = [_draft(thread, repro, source, [], number, all_code) for number, repro in numbered]
        if not (others := len(repros) - 1):
            return examples[0]
        note = f"Passed over {others} other runnable {'script' if others == 1 else 'scripts'}."
        first, notes = examples[0].bug, [*examples[0].notes, note]
        script = _with_keys(first.script, {"notes": [*first.meta.notes, note]})
        return Draft(parse_bug(first.id, script, source), notes, examples)
    if _HAS_CODE.search(text):
        # What compiles may be in the very statement that could not be read.
        broken = (scrub(complaint) for snippet in snippets for complaint in snippet.broken)
        raise NoRepro(source, next(broken, NEVER_COMPILES))
    pointer = next((f": {why}" for why, pattern in _POINTERS.items() if pattern.search(text)), "")
    raise NoRepro(source, f"the report holds no Python code{pointer}")


def _draft(
    thread: Thread, repro: Repro, source: object, declared: list[str], example: int = 1, all_code: str = ""
) -> Draft:
    """Draft one example. `all_code` is that of every example, whose own assertions the report may quote."""
    if repro.obstacle:
        raise NoRepro(source, scrub(repro.obstacle))
    program, notes = repro.program, list(repro.notes)
    description, own_post = markup.unquote(thread.posts[0]), markup.unquote(thread.posts[repro.post])
    title = thread.title or naming.opening_sentence(description)
    said = evidence(own_post, program)
    all_code = all_code or program.code
    failure = reported_failure(title or "", said, thread.labels, all_code)
    if repro.post and not failure.error:
        failure = reported_failure(title or "", f"{said}\n{description}", thread.labels, all_code)
    if example > 1:
        own = reported_failure(title or "", repro.trail, thread.labels, program.code)
        failure = own if own.error or (own.kind and quoted_exceptions(repro.trail)) else failure
    symptom = propose_symptom(title or "", said, program, failure)
    if symptom:
        failure = ReportedFailure(SYMPTOM_KINDS[symptom.key])
        notes.append(str(symptom))
    elif failure.kind == "missing_error":
        program = without_eager_call(program, notes)
    version = reported_version(description) or reported_version(own_post)
    title = naming.tidy_title(title or naming.title_from_code(program, failure.error))
    meta = Metadata(
        title=title if example == 1 else f"{title} (example {example})",
        upstream=thread.upstream,
        upstream_state=thread.state if thread.upstream else None,
        labels=thread.labels,
        devices=devices_of(program, f"{title}\n{said}"),
        reported_version=version,
        reported_kind=None if symptom else failure.kind,
        reported_error=failure.error,
        dependencies=declared or imports.third_party(program)[0],
        env=environment_of(own_post, program, notes),
        compare_strides=is_about_strides(title, program.code, failure),
        models=models_of(program, notes),
    )
    if symptom:
        meta = meta.model_copy(update={symptom.key: symptom.value, "reported_kind": failure.kind})
    known = {"title": thread.title, "reported_version": version, "reported_kind": failure.kind}
    notes += [doubt for doubt, key in _DOUBTS.items() if not known[key]]
    code = scrub(_BLOCK.sub("", program.code)).lstrip("\n")
    script = render_bug(meta.model_copy(update={"notes": list(map(scrub, notes))}), code)
    if len(script.encode()) > MAX_SCRIPT_BYTES:
        raise NoRepro(source, f"the script would be larger than {MAX_SCRIPT_BYTES:,} bytes")
    name = naming.bug_id(thread.upstream, title, code) + f"-{example}" * bool(thread.upstream and example > 1)
    return Draft(parse_bug(name, script, source), notes, is_further_example=example > 1)
