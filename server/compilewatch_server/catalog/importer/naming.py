"""A bug's title and id."""

import ast
import hashlib
import re
import textwrap

from compilewatch_common.syntax import dotted, parse_python, unparse
from compilewatch_server.catalog.importer.privacy import scrub
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.thread import PYTORCH, is_template_heading, without_pleasantries

_LONGEST_TITLE = 160
_LONGEST_SLUG = 48
_OVERLOAD = re.compile(r"^(torch\.ops\.\w+\.\w+)\.\w+$")
_NOT_THE_SUBJECT = re.compile(
    r"compile|rand\w*|ones|zeros|empty|tensor|manual_seed|no_grad|reset|storage|symint|_\w*"
)


def tidy_title(title: str) -> str:
    return textwrap.shorten(scrub(title[:1000]).replace("`", ""), _LONGEST_TITLE, placeholder="...")


def opening_sentence(post: str) -> str | None:
    """Return the description's first sentence, if it starts with prose."""
    lines = (without_pleasantries(line.strip()) for line in post.split("\n"))
    first = next((line for line in lines if line and not is_template_heading(line)), "")
    sentence = re.split(r"(?<=\w)[.:](?: |$)", first[:1000])[0]
    is_prose = len(sentence.split()) >= 5 and not sentence.startswith(("import ", "from ", "def ", "```"))
    return sentence if is_prose and re.match(r"`?[A-Za-z]", sentence) and " = " not in sentence else None


def title_from_code(program: Program, error: str | None) -> str:
    inside = [node for item in program.definitions for node in ast.walk(item) if isinstance(node, ast.Call)]
    names = (_OVERLOAD.sub(r"\1", dotted(call.func)) for call in inside + program.calls)
    operators = (name.rpartition(".")[2] for name in names if "." in name)
    subject = ", ".join(
        [name for name in dict.fromkeys(operators) if not _NOT_THE_SUBJECT.fullmatch(name)][:3]
    )
    outcome = f"fails with {error.partition(':')[0]}" if error else "misbehaves"
    return f"{subject or 'A script'} {outcome} under torch.compile"


def fingerprint(code: str) -> str:
    """Hash the code, ignoring its layout and comments."""
    return hashlib.sha256(unparse(parse_python(code)).encode(errors="replace")).hexdigest()[:8]


def bug_id(upstream: str | None, title: str, code: str) -> str:
    """Name a bug after its issue, or else after its title and the fingerprint of its first code."""
    if upstream:
        repository, _, number = upstream.partition("#")
        return f"pt{number}" if repository.lower() == PYTORCH else f"{_slug(repository)}-{number}"
    return f"{_slug(title)}-{fingerprint(code)}"


def _slug(text: str) -> str:
    words = " ".join(re.findall(r"[a-z0-9]+", text.lower()))
    return (textwrap.wrap(words, _LONGEST_SLUG) or ["bug"])[0].replace(" ", "-")
