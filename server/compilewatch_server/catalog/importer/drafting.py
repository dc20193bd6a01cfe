"""From a report or a script to the text of a catalog file."""

import ast
import re
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import TYPE_CHECKING

from compilewatch_common.bugs import ID_PATTERN, MAX_SCRIPT_BYTES, Bug, Metadata, parse_bug, render_bug
from compilewatch_common.errors import BadFile
from compilewatch_server.catalog.importer import compiling, imports, markup, naming
from compilewatch_server.catalog.importer.devices import devices_of
from compilewatch_server.catalog.importer.eager import without_eager_call
from compilewatch_server.catalog.importer.environment import environment_of
from compilewatch_server.catalog.importer.failure import evidence, is_about_strides, reported_failure
from compilewatch_server.catalog.importer.privacy import scrub
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.selection import NoRepro, Repro, choose, repair
from compilewatch_server.catalog.importer.snippets import find_snippets
from compilewatch_server.catalog.importer.thread import Thread, is_template_heading, read_thread
from compilewatch_server.catalog.importer.versions import reported_version

if TYPE_CHECKING:
    from compilewatch_server.github.client import Issue

MAX_REPORT_BYTES = 500_000

_BLOCK = re.compile(r"^# /// script\n(?:#(?! ///).*+\n)*+(?:# ///\n)?", re.MULTILINE)
_HAS_CODE = re.compile(
    r"^\W{0,40}(?:import (?!torch\._dynamo$)\w|from [\w.]++ import |def \w++\(|class \w++[(:])", re.MULTILINE
)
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


def draft_from_text(text: str, *, source: object, upstream: str | None = None) -> Draft:
    """Draft a bug from a saved report or a script. `source` names it in messages.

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
        if script := _as_script(text, source):
            return _from_script(script, source, upstream)
        thread = read_thread(text)
        return _from_thread(replace(thread, upstream=upstream or thread.upstream), source)
    except RecursionError as error:
        raise NoRepro(source, "the code is nested too deeply") from error


def draft_from_issue(issue: "Issue") -> Draft:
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


def _as_script(text: str, source: object) -> Bug | None:
    """Parse the text as a script, or return None if it is a report."""
    try:
        script = parse_bug("script", text, source)
    except BadFile:
        if text.lstrip().startswith("# /// script") or (str(source).endswith(".py") and ">>>" not in text):
            raise
        return None
    is_markdown = any(line.startswith("##") and is_template_heading(line) for line in text.split("\n"))
    # A sentence such as "torch.compile is slow" is valid Python too.
    has_code = "(" in text and compiling.MENTION.search(text)
    return script if has_code and not is_markdown else None


def _from_script(script: Bug, source: object, upstream: str | None) -> Draft:
    stem = PurePath(str(source)).stem
    is_named = str(source).endswith(".py") and re.fullmatch(ID_PATTERN, stem)
    if script.meta.model_fields_set - {"dependencies"}:
        # Already a catalog file: its author has decided everything.
        upstream, title = script.meta.upstream, script.title
        name = stem if is_named and not upstream else naming.bug_id(upstream, title, script.code)
        return Draft(parse_bug(name, script.script, source), [])
    declared = [item for item in script.meta.dependencies if not re.match(r"(torch|triton)(?![\w-])", item)]
    repro = repair(Program(script.code), imports.STANDARD_IMPORTS, trust_imports=bool(declared))
    docstring = (ast.get_docstring(repro.program.tree) or "").partition("\n")[0]
    comments = (line[1:] for line in script.code.split("\n")[:5] if line.startswith("# "))
    upstream = upstream or read_thread("\n".join(comments)).upstream
    thread = Thread([script.code], docstring or (stem if is_named else None), upstream)
    return _draft(thread, repro, source, declared)


def _from_thread(thread: Thread, source: object) -> Draft:
    text = "\n".join(thread.posts)
    repro = choose(find_snippets(thread.posts)) if compiling.MENTION.search(text) else None
    if repro is not None:
        return _draft(thread, repro, source, [])
    if _HAS_CODE.search(text):
        raise NoRepro(source, "the code never uses torch.compile")
    pointer = next((f": {why}" for why, pattern in _POINTERS.items() if pattern.search(text)), "")
    raise NoRepro(source, f"the report holds no Python code{pointer}")


def _draft(thread: Thread, repro: Repro, source: object, declared: list[str]) -> Draft:
    if repro.obstacle:
        raise NoRepro(source, scrub(repro.obstacle))
    program, notes = repro.program, list(repro.notes)
    description, own_post = markup.unquote(thread.posts[0]), markup.unquote(thread.posts[repro.post])
    title = thread.title or naming.opening_sentence(description)
    said = evidence(own_post, program)
    failure = reported_failure(title or "", said, thread.labels)
    if repro.post and not failure.error:
        failure = reported_failure(title or "", f"{said}\n{description}", thread.labels)
    if failure.kind == "missing_error":
        program = without_eager_call(program, notes)
    version = reported_version(description) or reported_version(own_post)
    title = naming.tidy_title(title or naming.title_from_code(program, failure.error))
    meta = Metadata(
        title=title,
        upstream=thread.upstream,
        upstream_state=thread.state if thread.upstream else None,
        labels=thread.labels,
        devices=devices_of(program),
        reported_version=version,
        reported_kind=failure.kind,
        reported_error=failure.error,
        dependencies=declared or imports.third_party(program)[0],
        env=environment_of(own_post, program, notes),
        compare_strides=is_about_strides(title, program.code, failure),
    )
    doubts = {
        "Made up the title, as the report has none.": not thread.title,
        "The report names no torch version.": not version,
        "The report does not make clear how the code fails.": not failure.kind,
    }
    notes += [doubt for doubt, holds in doubts.items() if holds]
    code = scrub(_BLOCK.sub("", program.code)).lstrip("\n")
    script = render_bug(meta, code)
    if len(script.encode()) > MAX_SCRIPT_BYTES:
        raise NoRepro(source, f"the script would be larger than {MAX_SCRIPT_BYTES:,} bytes")
    return Draft(parse_bug(naming.bug_id(thread.upstream, title, code), script, source), notes)
