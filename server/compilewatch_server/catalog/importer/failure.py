"""How a report says that its repro fails. Where that is not clear, nothing is claimed."""

import ast
import re
from dataclasses import dataclass

from compilewatch_common.vocabulary import Kind
from compilewatch_server.catalog.importer.exceptions import Quoted, quoted_exceptions
from compilewatch_server.catalog.importer.program import Program
from compilewatch_server.catalog.importer.wording import phrases

_SIGNALS = {
    "SIGSEGV": phrases(r"SIGSEGV|segmentation fault|\bseg ?fault"),
    "SIGFPE": phrases(r"SIGFPE|floating.point exception"),
    "SIGILL": phrases(r"SIGILL|illegal (hardware )?instruction"),
    "SIGBUS": phrases(r"SIGBUS|\bbus error"),
    "SIGABRT": phrases(
        r"SIGABRT|\baborted \(core|^aborted$|\baborts\b|IOT instruction|terminate called|double free"
        r"|free\(\): invalid|malloc\(\): |corrupted (size|double-linked)"
    ),
}
_HANGS = phrases(r"\b(hangs?|hanging|deadlocks?|infinite loop|never (finishes|returns|terminates)|forever)\b")
_ACCEPTS = phrases(
    r"silently (accept|succeed|pass|run|allow)|"
    r"(n't|not|fails? to|never) (raise|throw|reject|validate|error out)"
    r"|\b(skips?|miss(es|ing)|bypass(es)?|lacks?|drops?|ignores?|omits?|loses) [^.\n]{0,50}"
    r"\b(check|validation|error)|instead of (raising|throwing|an? (\w+ )?error)|should (raise|throw)"
)
_EAGER_RAISES = phrases(
    r"\b(?:eager|(?:un|non-?)compiled|the original(?= \S+ will raise))\b"
    r"(?:(?!compil|inductor|export|aoti|\bbut\b|\bwhile\b|\bno\b|\bnot\b|without)[^.\n]){0,40}"
    r"\b(raises?|rejects?|throws?|errors|fails)\b|\b(raises?|rejected|throws?) [^.\n]{0,40}\b(in|by) eager"
)
_COMPILED_RUNS = phrases(
    r"(compil|inductor|export|aoti)[^\n]{0,80}\b(silently|accepts?|succeeds?|successfully|passes|returns?|runs|works)\b"
    r"|\b(runs?|succeeds?|works?|passes|accepted) (\w+ ){0,2}(under|with|in|by) `?(torch\.)?compil"
)
_DIFFERS = phrases(
    r"\b(wrong|incorrect|mismatch|inconsisten|differ|diverge|discrepan|miscompil|accuracy|correctness|garbage"
    r"|silently|(not|n't|fails to) (match|preserve)|(while|but|where|whereas) eager (returns|gives))"
)
_DIFFERENT_RESULTS = phrases(
    r"\b(wrong|incorrect|different|inconsistent|mismatch(ed|ing)?) (\w+ )?"
    r"(result|output|value|gradient|dtype|stride)"
    r"|\b(results?|outputs?|values|gradients?) (\w+ )?"
    r"(differs?|mismatch|diverges?|(is|are) (wrong|different|incorrect))"
)
_COMPARISON = phrases(
    r"-likes are not|scalars are not|values for attribute|not equal to tolerance|mismatched elements"
    r"|accuracy ?(error|failed)|arrays are not"
)
_NAMES_AN_ERROR = re.compile(
    r"\b[A-Z]\w+Error\b(?<!AccuracyError)|(?i:\b(runtime|internal|hard|compil\w+|assertion) (error|failure))"
)
_TRACEBACK = re.compile(r"File \S*torch[/\\]_(dynamo|inductor|functorch|export)|Traceback \(most recent call")
_SAYS_IT_RAISES = phrases(r"\b(fail(s|ed|ing|ure)?|errors?|crash(es)?|throws?|raises?|cannot|can't)\b")
_BOTH_OUTPUTS = [
    phrases(rf"(?m)^\W{{0,8}}(?:beside a line: )?(?:{side})(?: (?:output|result)s?)?\W{{0,3}}[:=]")
    for side in ("eager|expected|without compile", "compiled?|actual|with compile")
]
_STRIDES = phrases(r"\bstrides?\b(?! ?=)|memory.format|\bcontiguity|output layout")
# What may raise an `AssertionError` whose message is neither in the code nor that of a known comparison.
_WORDS_ITS_OWN = re.compile(
    r"^[ \t]*+(?:assert\b.*(?:, *+(?:f[\"']|\(|[\w.]++$)|[(\\]$|[\"'](?: %| \+|\.format))"
    r"|raise AssertionError)|\.assert[A-Z]|\bmsg ?=",
    re.MULTILINE,
)
_SILENT_LABEL = "module: correctness (silent)"


@dataclass(frozen=True)
class ReportedFailure:
    kind: Kind | None = None
    error: str | None = None


def reported_failure(title: str, text: str, labels: list[str], code: str = "") -> ReportedFailure:
    """Work out how `code` fails, trusting the title and the compiler's exceptions over other prose."""
    exceptions = quoted_exceptions(text) + quoted_exceptions(title)
    checks = [item for item in exceptions if _is_own_assertion(item, code)]
    raised = [item for item in exceptions if not (item in checks or _COMPARISON.search(str(item)))]
    from_compiler = [item for item in raised if item.from_compiler]
    if signal := _signal(title):
        return ReportedFailure("crash", _signal(_logged_lines(text)) or signal)
    if _HANGS.search(title):
        return ReportedFailure("timeout")
    if from_compiler and not _EAGER_RAISES.search(title) and not _DIFFERENT_RESULTS.search(title):
        return ReportedFailure("error", _most_exact(from_compiler))
    if signal := _signal(_logged_lines(text)):
        return ReportedFailure("crash", signal)
    eager_raises = _EAGER_RAISES.search(f"{title}\n{text}")
    of_eager = [item for item in raised if "eager" in item.context.lower() and "compil" not in item.context]
    if (_ACCEPTS.search(title) and (eager_raises or of_eager)) or (
        eager_raises and _COMPILED_RUNS.search(text)
    ):
        spelled_out = [item for item in of_eager or raised if item.message and not item.from_compiler]
        return ReportedFailure("missing_error", _most_exact(spelled_out))
    # "Stride mismatch" may be what torch's own assertion says, and not a difference in the results.
    asserted = [item for item in raised if item.type == "AssertionError" and item.message]
    is_the_complaint = not _DIFFERENT_RESULTS.search(title) or _SAYS_IT_RAISES.search(title)
    if (
        asserted
        and is_the_complaint
        and not (checks or _COMPARISON.search(text) or _WORDS_ITS_OWN.search(code))
    ):
        return ReportedFailure("error", _most_exact([item for item in raised if item.message]))
    # A bare assertion outside the compiler is the script's own comparison.
    thrown = [item for item in raised if item.type != "AssertionError"]
    if _NAMES_AN_ERROR.search(title) and not (_COMPARISON.search(text) or _DIFFERENT_RESULTS.search(title)):
        return ReportedFailure("error", _most_exact(thrown or [item for item in raised if item.message]))
    differs = _SILENT_LABEL in labels or _DIFFERS.search(title) or _DIFFERENT_RESULTS.search(text)
    if _COMPARISON.search(text) or _DIFFERENT_RESULTS.search(title) or ((differs or checks) and not thrown):
        return ReportedFailure("wrong")
    is_raising = bool(_TRACEBACK.search(text) and _SAYS_IT_RAISES.search(f"{title}\n{text}"))
    if _DIFFERS.search(title) and not (is_raising or any(item.in_log for item in raised)):
        return ReportedFailure()  # Nothing says on which side the exception was raised.
    if thrown or any(item.message for item in raised):
        return ReportedFailure("error", _most_exact(thrown or raised))
    if signal := _signal(text):
        return ReportedFailure("crash", signal)
    if is_raising and not raised:
        return ReportedFailure("error")  # The traceback was cut short.
    return ReportedFailure("wrong" if all(each.search(text) for each in _BOTH_OUTPUTS) else None)


def evidence(post: str, program: Program) -> str:
    """Return the post's prose, comments and logs, without the code, which only says what might happen."""
    values = (node.value for node in program.tree.body if isinstance(node, ast.Expr | ast.Assign))
    pasted = [value.value for value in values if isinstance(value, ast.Constant)]
    script = {line.strip() for line in program.code.split("\n")}
    kept = (_comment(line) if line.strip() in script else line for line in post.split("\n"))
    return "\n".join([*kept, *(text for text in pasted if isinstance(text, str))])


def is_about_strides(title: str, code: str, failure: ReportedFailure) -> bool:
    if failure.kind not in ("wrong", None):
        return False
    return bool(_STRIDES.search(title)) or len(re.findall(r"\.(?:stride|is_contiguous)\(\)", code)) > 1


def _is_own_assertion(quoted: Quoted, code: str) -> bool:
    if quoted.type != "AssertionError" or not quoted.message or quoted.from_compiler:
        return False
    return any(f"{quote}{quoted.message}{quote}" in code for quote in "'\"")


def _comment(line: str) -> str:
    code, mark, remark = line.partition("# ")
    return f"beside a line: {remark}" if code.strip() else mark + remark


def _signal(text: str) -> str | None:
    return next((name for name, pattern in _SIGNALS.items() if pattern.search(text)), None)


def _logged_lines(text: str) -> str:
    """Keep the lines in which a shell or the C library announces a death."""
    lines = (line.strip("#>*` ") for line in text.split("\n"))
    return "\n".join(
        line
        for line in lines
        if "core dumped" in line
        or "Fatal Python error" in line
        or any(p.match(line) for p in _SIGNALS.values())
    )


def _most_exact(exceptions: list[Quoted]) -> str | None:
    """Pick the first that a log gives in full. A wrapper that hides its cause would match no run."""
    known = [item for item in exceptions if not item.hides_cause]
    return str(min(known, key=lambda item: not item.in_log)) if known else None
