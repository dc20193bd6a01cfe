import re

import pytest

from compilewatch_common.bugs import ID_PATTERN, Metadata, render_bug
from compilewatch_common.errors import BadFile, CompilewatchError
from compilewatch_common.references import IssueRef
from compilewatch_server.catalog.importer import draft_from_issue, draft_from_paste, draft_from_text
from compilewatch_server.github.models import Issue
from tests.server.catalog.importer.samples import SCRIPT, TRACEBACK, WHOLE, draft, fenced

PLAIN = "Flipping trips the compiler"


def test_a_whole_report():
    result = draft_from_text(WHOLE, source="report.md")
    assert result.bug.meta == Metadata(
        title=PLAIN,
        reported_version="2.5.1+cu124",
        reported_kind="error",
        reported_error="IndexError: no axis 1",
    )
    assert re.fullmatch(r"flipping-trips-the-compiler-[0-9a-f]{8}", result.bug.id)
    assert result.notes == []


@pytest.mark.parametrize(
    "text",
    [
        re.sub(r"(Flipping|IndexError)", "\x1b[1;35m\\1\x1b[0m", WHOLE),
        WHOLE.replace("\n", "\r\n"),
        "\ufeff" + WHOLE,
        re.sub(r"```\w*\n|#+ (?!Odd)", "", WHOLE),
    ],
)
def test_every_saved_form_gives_the_same_file(text):
    assert draft_from_text(text, source="a").bug == draft_from_text(WHOLE, source="b").bug


@pytest.mark.parametrize(
    ("log", "error"),
    [
        ("torch._inductor.exc.InductorError: AssertionError: \n\nSet TORCH_LOGS=+dynamo", "AssertionError"),
        ("raised: InductorError: LoweringException: KeyError: 'a'", "KeyError: 'a'"),
        ("torch._dynamo.exc.BackendCompilerFailed: wrapper raised TypeError: no", "TypeError: no"),
        ("InternalTorchDynamoError: AttributeError: no flip", "AttributeError: no flip"),
        (
            "KeyError: 3\n\nThe above exception was the direct cause of\nInternalTorchDynamoError: 3",
            "KeyError: 3",
        ),
        ("torch._dynamo.exc.InternalTorchDynamoError: 'int' has no flip", None),
        ("KeyError: 1\nDuring handling of the above exception, another\nValueError: 2", "ValueError: 2"),
        ("[rank0]: torch._dynamo.exc.Unsupported: call_method flip", "Unsupported: call_method flip"),
        (
            "TorchRuntimeError: Dynamo failed to run FX node flip(): got KeyError('no axis')",
            "KeyError: no axis",
        ),
        ("Unsupported: Bad call\n  Explanation: no flip", "Unsupported: Bad call (no flip)"),
        (
            "CppCompileError: C++ compile error\n\nOutput:\nk.cpp:3:1: error: no tmp",
            "CppCompileError: no tmp",
        ),
        ("I get ValueError: bad axis. Any idea?", "ValueError: bad axis"),
        ("got ValueError('bad axis\\nException raised from flip')", "ValueError: bad axis"),
        ("It ends in an **IndexError: bad axis**. Why?", "IndexError: bad axis"),
        ("ValueError: cannot inline flip in /mnt/someone/flip.py", "ValueError: cannot inline flip in"),
        ('It ends with "ValueError: bad axis" because of the flip.', "ValueError: bad axis"),
        ("E   NotImplementedError", "NotImplementedError"),
        ("I get `ValueError: bad axis` every time.", "ValueError: bad axis"),
        ("It says `ValueError: bad...`\n\nValueError: bad axis 7", "ValueError: bad axis 7"),
        ('File "torch/_inductor/ir.py", line 1\n  assert ok\nAssertionError', "AssertionError"),
        ("Eager works, and raises nothing.\n" + TRACEBACK, "IndexError: no axis 1"),
    ],
)
def test_the_innermost_exception_is_reported(log, error):
    meta = draft(fenced(SCRIPT) + log).bug.meta
    assert (meta.reported_kind, meta.reported_error) == ("error", error)


@pytest.mark.parametrize(
    ("title", "text", "kind", "error"),
    [
        (PLAIN, "Segmentation fault (core dumped)", "crash", "SIGSEGV"),
        (PLAIN, "[1] 77 floating point exception (core dumped) python a.py", "crash", "SIGFPE"),
        (PLAIN, "terminate called after throwing an instance of 'c10::Error'", "crash", "SIGABRT"),
        ("flip segfaults", "", "crash", "SIGSEGV"),
        ("Compiling flip hangs", "", "timeout", None),
        ("flip gives wrong results", "", "wrong", None),
        ("flip differs from eager", 'File "a.py", line 2\n  assert same\nAssertionError', "wrong", None),
        (PLAIN, "AssertionError: Tensor-likes are not close!", "wrong", None),
        ("Inconsistent flip", TRACEBACK, "error", "IndexError: no axis 1"),
        ("flip silently accepts a bad axis", "eager: IndexError: bad", "missing_error", "IndexError: bad"),
        (
            PLAIN,
            "Eager raises `KeyError: 1`, but the compiled function succeeds.",
            "missing_error",
            "KeyError: 1",
        ),
        (
            "No check of the axis",
            "Eager rejects this, while torch.compile returns zeros.",
            "missing_error",
            None,
        ),
        (PLAIN, "Eager runs without errors. Compiled returns wrong values.", "wrong", None),
        ("flip behaves differently", "One of them gives `KeyError: 1`.", None, None),
        (
            PLAIN,
            "In eager it throws `KeyError: 1`. It runs well under torch.compile.",
            "missing_error",
            "KeyError: 1",
        ),
        ("flip returns 1 while eager returns 2", "", "wrong", None),
        (PLAIN, "InductorError: CppCompileError: C++ compile error", "error", None),
        (PLAIN, "Please have a look.", None, None),
        ("[Divergence] AssertionError: no such node", "", "error", "AssertionError: no such node"),
        ("InductorError for flip", "", "error", None),
        ("flip fails", 'Traceback (most recent call last):\n  File "a.py", line 9, in <mod', "error", None),
        (PLAIN, "Expected output: [1, 2]\nActual output: [2, 1]", "wrong", None),
        (
            PLAIN,
            "The original `flip` will raise `KeyError: 1`, but the compiled version accepts it.",
            "missing_error",
            "KeyError: 1",
        ),
    ],
)
def test_the_kind_of_failure(title, text, kind, error):
    meta = draft(fenced(SCRIPT) + text, title=title).bug.meta
    assert (meta.reported_kind, meta.reported_error) == (kind, error)


def test_the_scripts_own_assertion_reports_a_wrong_result():
    meta = draft(
        fenced(f"{SCRIPT}assert x.sum() == 3, 'x was changed'\n") + "AssertionError: x was changed"
    ).bug.meta
    assert (meta.reported_kind, meta.reported_error) == ("wrong", None)


@pytest.mark.parametrize(
    "title", ["torch.compile crashes on conv2d: stride prediction mismatch", "Incorrect layout for flip"]
)
@pytest.mark.parametrize("check", ["", "assert torch.allclose(x, x)\n"])
def test_an_assertion_that_the_script_cannot_have_raised_is_an_error(title, check):
    error = "AssertionError: expected size 16==16, stride 64==1 at dim=1"
    meta = draft(fenced(f"{SCRIPT}{check}# {error}\n"), title=title).bug.meta
    assert (meta.reported_kind, meta.reported_error, meta.compare_strides) == ("error", error, False)


def test_an_assertion_that_the_script_words_as_it_runs_is_its_own():
    body = fenced(f"{SCRIPT}assert x.sum() == 3, f'got {{x.sum()}}'\n") + "AssertionError: got 4"
    assert draft(body, title="Mismatch in flip").bug.meta.reported_kind == "wrong"


def test_the_scripts_own_messages_are_not_evidence():
    script = f"{SCRIPT}print('wrong results')\nprint('ValueError: maybe')\n"
    assert draft(fenced(script)).bug.meta.reported_kind is None


@pytest.mark.parametrize("tail", ["# ValueError: bad axis\n", '"""\nValueError: bad axis\n"""\n'])
def test_a_failure_pasted_into_the_script_is_evidence(tail):
    assert draft(fenced(SCRIPT + tail)).bug.meta.reported_error == "ValueError: bad axis"


@pytest.mark.parametrize(
    ("title", "text", "compared"),
    [
        ("flip returns other strides", "", True),
        ("flip asserts on strides", TRACEBACK, False),
        (PLAIN, "", False),
    ],
)
def test_strides_are_compared_when_they_are_the_complaint(title, text, compared):
    assert draft(fenced(SCRIPT) + text, title=title).bug.meta.compare_strides is compared


@pytest.mark.parametrize(
    ("text", "version"),
    [
        (
            "Fine on torch 2.3.\nPyTorch version: 2.4.0a0+git1234567 Is debug build: False",
            "2.4.0a0+git1234567",
        ),
        ("[pip3] pytorch-triton==2.1.0\n[pip3] onnx2torch==1.5.1\n[pip3] torch==2.2.0", "2.2.0"),
        ("### Versions\n\n2.6.0, 2.7.0", "2.6.0"),
        ("Seen on PyTorch 2.10.", "2.10"),
        ("It passes on torch 2.2 but fails on 2.10.", "2.10"),
        ("PyTorch 2.9 works. On 2.11 it fails.", "2.11"),
        (
            "Fine in torch 2.3.1, and dies on the nightly.\n### Versions\n\ntorch2.4.0.dev20240611+cu121",
            "2.4.0.dev20240611+cu121",
        ),
        ("This is fine in torch 2.3.1, and dies on the nightly.", None),
        ("It worked with torch 2.3 and torch 2.4, but torch 2.5 is off.", "2.5"),
        ("Works on torch 2.3, torch 2.4 fails.", "2.4"),
        ("With torch 2.5.1 this compiled without any graph breaks.", None),
        ("On torch 2.3, it works. I now have torch 2.6.", "2.6"),
        ("2.5.1 is fine, unlike 2.6.0+cpu.\nPyTorch version: 2.5.1+cu124", "2.6.0+cpu"),
        ("Eager works on torch 2.5.", "2.5"),
        ("It has never worked on torch 2.5.", "2.5"),
        ("Small inputs work on torch 2.5, but large ones fail on 2.5.", "2.5"),
        ("Seen on 2.9.0.dev20250801+cpu.", "2.9.0.dev20250801+cpu"),
        ("### Versions\n\nmain\n\n[user]\n\nI tried torch 2.8", None),
    ],
)
def test_the_reported_version(text, version):
    assert draft(fenced(SCRIPT) + text).bug.meta.reported_version == version


@pytest.mark.parametrize(
    "header",
    [
        "https://github.com/pytorch/pytorch/issues/12345\nOpen\nLabels: a: b, c\n# Flip",
        "Flip #12345\nOpen\nlabels: a: b, c\nada opened this issue on Mar 3, 2025",
        "Flip · Issue #12345 · pytorch/pytorch\nOpen\nlabels: a: b, c",
        "title:\tFlip\nstate:\tOPEN\nauthor:\tada\nlabels:\ta: b, c\nassignees:\t\nnumber:\t12345\n--",
    ],
)
def test_a_header_names_the_issue(header):
    bug = draft_from_text(f"{header}\n{fenced(SCRIPT)}", source="-").bug
    assert bug.id == "pt12345"
    assert bug.meta == Metadata(
        notes=["The report names no torch version.", "The report does not make clear how the code fails."],
        title="Flip",
        upstream="pytorch/pytorch#12345",
        upstream_state="open",
        labels=["a: b", "c"],
    )


def test_another_issue_is_not_taken_for_this_one():
    body = f"https://github.com/pytorch/pytorch/issues/12345\n{fenced(SCRIPT)}"
    assert draft(body, title="Flip regressed in #12345").bug.meta.upstream is None


@pytest.mark.parametrize(
    ("opening", "title"),
    [
        ("Flipping an odd vector trips the compiler. Sorry.\n", "Flipping an odd vector trips the compiler"),
        ("", "flip fails with IndexError under torch.compile"),
    ],
)
def test_a_missing_title_is_made_up(opening, title):
    result = draft_from_text(f"Describe the bug\n\n{opening}{SCRIPT}\n{TRACEBACK}", source="-")
    assert result.bug.title == title
    assert "Made up the title, as the report has none." in result.notes


@pytest.mark.parametrize("title", ["编译失败", "../../x", 'a "b" \\ \x1b ///', "w" * 300])
def test_any_title_gives_a_valid_id(title):
    assert re.fullmatch(ID_PATTERN, draft(fenced(SCRIPT), title=title).bug.id)


@pytest.mark.parametrize(
    ("repository", "name"), [("pytorch/pytorch", "pt7"), ("Some/lib.py", "some-lib-py-7")]
)
def test_an_issue(repository, name):
    comments = ["Same here.", fenced(SCRIPT).replace("\n", "\r\n")]
    bug = draft_from_issue(
        Issue(IssueRef(repository, 7), "`flip` fails", TRACEBACK, "closed", ["x"], comments)
    ).bug
    assert (bug.id, bug.code) == (name, SCRIPT)
    assert bug.meta == Metadata(
        title="flip fails",
        notes=["Took the repro from comment 2.", "The report names no torch version."],
        upstream=f"{repository}#7",
        upstream_state="closed",
        labels=["x"],
        reported_kind="error",
        reported_error="IndexError: no axis 1",
    )


def test_a_script_is_titled_by_its_docstring_and_linked_by_its_comment():
    script = f'"""Odd flips."""\n# https://github.com/pytorch/pytorch/issues/7\n{SCRIPT}x.cuda()\n'
    bug = draft_from_text(script, source="mine.py").bug
    assert (bug.id, bug.title, bug.code, bug.meta.devices) == ("pt7", "Odd flips.", script, ["cuda"])


def test_a_script_may_declare_its_own_packages():
    script = (
        f'# /// script\n# dependencies = ["torch==2.5", "rare>1"]\n# ///\nimport rare\nrare.go()\n{SCRIPT}'
    )
    assert draft_from_text(script, source="mine.py").bug.meta.dependencies == ["rare>1"]


def test_a_catalog_file_is_taken_as_it_is():
    script = render_bug(Metadata(title="Mine", timeout=9), f"import pytest\n{SCRIPT}")
    bug = draft_from_text(script, source="bugs/mine.py").bug
    assert (bug.id, bug.script) == ("mine", script)


def test_a_broken_script_is_refused_at_its_line():
    with pytest.raises(BadFile, match=r"^mine\.py:2: invalid Python"):
        draft_from_text(f"import os\nos.getcwd(]\n{SCRIPT}", source="mine.py")


@pytest.mark.parametrize(
    "line",
    [
        "Related: https://github.com/pytorch/pytorch/issues/12345",
        "See: https://github.com/pytorch/pytorch/pull/4242",
        "See also github.com/pytorch/pytorch/issues/12345.",
        "Possibly related to pytorch/pytorch#12345",
        "Duplicate of #12345, #12346",
        "Fixes #12345",
        "#12345",
    ],
)
@pytest.mark.parametrize("layout", ["{line}\n\n# Flip\n", "# Flip\n\n{line}\n"])
def test_a_mention_of_another_issue_is_neither_the_upstream_nor_the_title(line, layout):
    meta = draft_from_text(layout.format(line=line) + fenced(SCRIPT), source="-").bug.meta
    assert (meta.title, meta.upstream) == ("Flip", None)


@pytest.mark.parametrize(
    ("opening", "title", "upstream"),
    [
        ("Flip fails again, like #12345", "Flip fails again, like #12345", None),
        ("Flip still fails #12345", "Flip still fails #12345", None),
        ("Flip\nhttps://github.com/pytorch/pytorch/issues/12345", "Flip", None),
        ("Flip\nIssue: https://github.com/pytorch/pytorch/issues/12345", "Flip", "pytorch/pytorch#12345"),
        ("Flip\n#12345\nClosed", "Flip", "pytorch/pytorch#12345"),
        ("Flip #12345\nada opened this issue on Mar 3, 2025", "Flip", "pytorch/pytorch#12345"),
        ("a/b · issue #7 · open\n# Flip again #12345", "Flip again #12345", "a/b#7"),
    ],
)
def test_a_number_or_link_beside_the_title_counts_only_as_a_page_or_a_label_gives_it(
    opening, title, upstream
):
    meta = draft_from_text(f"{opening}\n{fenced(SCRIPT)}", source="-").bug.meta
    assert (meta.title, meta.upstream) == (title, upstream)


def test_a_scripts_comment_may_point_to_another_issue():
    script = f"# See: https://github.com/pytorch/pytorch/pull/4242\n{SCRIPT}"
    assert draft_from_text(script, source="mine.py").bug.meta.upstream is None


@pytest.mark.parametrize(
    "greeting",
    [
        "Hi team,\n\n",
        "Hello!\n",
        "Dear PyTorch maintainers\n",
        "Hey @ada, ",
        "Hi all, thanks for the great work!\n",
    ],
)
def test_a_greeting_is_no_title(greeting):
    result = draft_from_text(f"{greeting}Flipping an odd vector trips it. Why?\n{fenced(SCRIPT)}", source="-")
    assert result.bug.title == "Flipping an odd vector trips it"


@pytest.mark.parametrize("title", ["Hierarchical compile fails", "Hello world example fails with a flip"])
def test_a_title_may_start_like_a_greeting(title):
    assert draft(fenced(SCRIPT), title=title).bug.title == title


def test_a_given_upstream_issue_is_written_into_a_scripts_block():
    block = '# /// script\n# requires-python = ">=3.9"\n#\n# [tool.compilewatch]\n# timeout = 9  # slow\n'
    bug = draft_from_text(f"{block}# ///\n{SCRIPT}", source="-", upstream="pytorch/pytorch#7").bug
    assert (bug.id, bug.script) == ("pt7", f'{block}# upstream = "pytorch/pytorch#7"\n# ///\n{SCRIPT}')


def test_a_given_upstream_issue_may_not_contradict_the_block():
    script = render_bug(Metadata(upstream="a/b#1"), SCRIPT)
    assert draft_from_text(script, source="-", upstream="a/b#1").bug.script == script
    with pytest.raises(BadFile, match="names a/b#1 as its upstream issue, not a/b#2"):
        draft_from_text(script, source="-", upstream="a/b#2")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("It breaks.", "the report holds no Python code"),
        ("a" * 500_001, "the report is larger than the limit of 500,000 bytes"),
        ("# /// script\n# ///\nprint(]\n", "invalid Python: closing parenthesis .* \\(line 3\\)"),
    ],
    ids=["prose", "large", "broken"],
)
def test_the_refusal_of_a_paste_is_one_clause(text, message):
    with pytest.raises(CompilewatchError, match=f"^{message}$"):
        draft_from_paste(text)
