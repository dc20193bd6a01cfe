import ast
import html
from textwrap import indent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compilewatch_common.errors import BadFile
from compilewatch_server.catalog.importer import MAX_REPORT_BYTES, NoRepro, draft_from_text
from tests.server.catalog.importer.samples import (
    RUN,
    SCRIPT,
    SET_UP,
    TRACEBACK,
    VERSIONS,
    WHOLE,
    draft,
    fenced,
)


def prefixed(text, prefix):
    return indent(text, prefix, lambda line: True)


def same_code(left, right):
    return ast.dump(ast.parse(left)) == ast.dump(ast.parse(right))


FORMS = {
    "fence": fenced(SCRIPT),
    "no language": fenced(SCRIPT, ""),
    "wrong language": fenced(SCRIPT, " Shell"),
    "tildes": f"~~~py\n{SCRIPT}~~~\n",
    "unclosed fence": f"```python\n{SCRIPT}",
    "stray closing fence": f"{SCRIPT}    ```\n",
    "fence touching the code": f"Try ```{SCRIPT.strip()}``` and see.\n",
    "bare": SCRIPT,
    "bare between sentences": f"with this input (and no other:\n{SCRIPT}for me it's the same on main\n",
    "bare before a traceback": SCRIPT + TRACEBACK,
    "indented": prefixed(SCRIPT, "    "),
    "indented in a fence": fenced(prefixed(SCRIPT, " ")),
    "in a list": "1. Run:\n\n" + prefixed(fenced(SCRIPT), "   "),
    "quoted": prefixed(SCRIPT, "> "),
    "quoted fence": prefixed(fenced(SCRIPT), "> "),
    "single backticks": f"`{SCRIPT.strip()}`\n",
    "single backticks, indented": f"`{prefixed(SCRIPT, ' ' * 8).strip()}\n`\n",
    "details": f"<details><summary>Script</summary>\n\n{fenced(SCRIPT)}</details>\n",
    "pre": f"<pre><code>{html.escape(SCRIPT)}</code></pre>\n",
    "no-break spaces": SCRIPT.replace("    ", "\xa0" * 4),
    "diff": fenced("--- a/t.py\n+++ b/t.py\n@@ -1 +1,9 @@\n-old()\n" + prefixed(SCRIPT, "+"), "diff"),
    "notebook": f"In [1]:\n!pip install torch\n{SET_UP}\nIn [2]:\n%%time\n{RUN}",
}
NOISE = [
    TRACEBACK,
    fenced(TRACEBACK),
    "\n".join(line.strip() for line in TRACEBACK.split("\n")),
    VERSIONS,
    fenced("tensor([0.5, 0.5,\n        0.5])\ntorch.Size([3])\n"),
    fenced('extern "C" void kernel(float* out) {\n    out[0] = 1;\n}\n'),
    "if you ask me (and nobody did, it isn't `torch.compile`'s fault\n",
    "Notes\n",
    "cc @ada @grace\n",
    "```\n",
]


@pytest.mark.parametrize("form", FORMS)
def test_the_script_is_kept_as_written(form):
    code = draft(FORMS[form]).bug.code
    assert code.replace("\n\n\n", "\n\n") == SCRIPT


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(list(FORMS.values())), st.lists(st.sampled_from(NOISE), max_size=5), st.integers(0, 5))
def test_no_noise_around_a_script_gets_into_it(form, noise, place):
    assert same_code(draft("\n".join([*noise[:place], form, *noise[place:]])).bug.code, SCRIPT)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(WHOLE.split("\n")) | st.text("`>#(\"'\\:@ \t\f\x1c\u2028x=.", max_size=6)))
def test_any_shuffle_of_lines_is_imported_or_refused(lines):
    try:
        bug = draft_from_text("\n".join(lines), source="report.md").bug
    except BadFile:
        return
    assert "torch.compile" in bug.code


@pytest.mark.parametrize(
    "session",
    [
        ">>> import torch\n>>> def f(x):\n...     return x + 1\n...\n>>> f(torch.ones(1))\ntensor([2.])\n"
        ">>> torch.compile(f)(torch.ones(1))\nresult = 3\n",
        "In [1]: import torch\n\nIn [2]: def f(x):\n   ...:     return x + 1\n   ...:\n\n"
        "In [3]: f(torch.ones(1))\nOut[3]: tensor([2.])\n\nIn [4]: %time torch.compile(f)(torch.ones(1))\n",
    ],
)
def test_prompts_and_answers_are_dropped(session):
    expected = "import torch\ndef f(x): return x + 1\nf(torch.ones(1))\ntorch.compile(f)(torch.ones(1))"
    assert same_code(draft(fenced(session)).bug.code, expected)


def test_a_repro_in_several_blocks_is_joined_in_order():
    blocks = [
        "import torch\ntorch.set_grad_enabled(True)\n",
        "def f(x):\n    return x.sin()\n",
        "x = torch.ones(2, requires_grad=True)\n",
        "torch._dynamo.mark_dynamic(x, 0)\n",
        "g = torch.compile(f)\n",
        "y = g(x)\n",
        "y.sum().backward()\n",
    ]
    result = draft("And then\n".join(map(fenced, blocks)))
    assert same_code(result.bug.code, "".join(blocks))
    assert "Joined 7 pieces of code." in result.notes


def test_a_fragment_before_the_script_is_passed_over():
    assert draft(fenced("torch.compile(halve)(x)\n") + "In full:\n" + fenced(SCRIPT)).bug.code == SCRIPT


@pytest.mark.parametrize("lead", ["This works:", "No error with this one:", "As a workaround for the crash:"])
def test_a_control_is_passed_over(lead):
    control = fenced(SCRIPT.replace("flip", "roll"))
    assert draft(f"{lead}\n{control}This one does not work:\n{fenced(SCRIPT)}").bug.code == SCRIPT


def test_a_control_that_reuses_names_is_left_out():
    control = fenced('torch.compile(halve, backend="eager")(x)\n')
    assert draft(f"{fenced(SCRIPT)}The eager backend is fine:\n{control}").bug.code == SCRIPT


def test_a_failing_call_borrows_from_a_working_script():
    failing = "torch.compile(halve, dynamic=True)(x)\n"
    code = draft(f"This works:\n{fenced(SCRIPT)}This fails:\n{fenced(failing)}").bug.code
    assert same_code(code, SCRIPT + failing)


def test_a_failing_variant_of_a_function_replaces_the_working_one():
    variant = "def halve(x):\n    return x.roll(1) / 2\n"
    code = draft(f"This works:\n{fenced(SCRIPT)}But this fails:\n{fenced(variant)}").bug.code
    assert same_code(code, f"import torch\n{variant}{RUN}")


def test_of_several_failing_scripts_the_first_is_taken():
    result = draft(fenced(SCRIPT) + "Likewise:\n" + fenced(SCRIPT.replace("flip", "roll")))
    assert result.bug.code == SCRIPT
    assert "Passed over 1 other runnable script." in result.notes
    assert "Passed over 1 other runnable script." in result.bug.meta.notes


def test_a_comment_does_not_displace_a_good_description():
    comment = f"[user]\n\nA minimal repro:\n{fenced(SCRIPT.replace('flip', 'roll'))}"
    assert draft(f"{fenced(SCRIPT)}\n{comment}").bug.code == SCRIPT


@pytest.mark.parametrize(
    "description",
    [
        "It breaks.",
        fenced("torch.compile(model)(batch)\n"),
        fenced(f"import timm\ntimm.list_models()\n{SCRIPT}"),
    ],
)
def test_a_comment_wins_when_it_is_easier_to_run(description):
    result = draft(f"{description}\nada commented on Mar 3, 2025\n\n{fenced(SCRIPT)}")
    assert result.bug.code == SCRIPT
    assert result.notes[0] == "Took the repro from comment 1."


def test_a_cut_off_last_line_is_left_out_with_a_note():
    result = draft(f"```\n{SCRIPT}print(halve(")
    assert result.bug.code == SCRIPT
    assert any(note.startswith("Left out a statement: `print(halve(`") for note in result.notes)


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("torch.compile is slow today.", "the report holds no Python code"),
        (fenced(TRACEBACK), "the report holds no Python code"),
        ("Run `python test/dynamo/test_misc.py -k flip`", "it names a test in PyTorch's own suite"),
        ("See https://gist.github.com/someone/1", "it links to code elsewhere"),
        (fenced(SET_UP), "never uses torch.compile"),
        (fenced("import re\nre.compile('a').match('a')\n"), "never uses torch.compile"),
        (fenced("@torch.compile\ndef f(x):\n    return x\n"), "never calls it and gives no inputs"),
        (fenced("torch.compile(net)(batch)\n"), "uses batch, net without defining"),
        (
            fenced("from mine import net\ntorch.compile(net)()\n"),
            "imports mine, which is not a known package",
        ),
        (fenced(SCRIPT + "torch.load('/home/ada/in.pt')\n"), "reads the file 'in.pt'"),
        (fenced(SCRIPT.replace("y / 2", "y / / 2")), "`return y / / 2` is not valid Python"),
        (fenced("import torch\nfast = torch.compile(torch.neg, mode=\n"), "mode=` is not valid Python"),
        (SCRIPT.replace("    ", ""), "expected an indented block"),
        (fenced(SCRIPT + "z = " + "+".join("x" * 900) + "\n"), "nested too deeply"),
    ],
)
def test_a_refusal_says_why(body, why):
    with pytest.raises(NoRepro, match=r"^report\.md: no usable repro: ") as refusal:
        draft(body)
    assert why in refusal.value.cause


@pytest.mark.parametrize(
    ("text", "why"),
    [("é" * (MAX_REPORT_BYTES // 2 + 1), "larger than the limit of 500,000 bytes"), ("\0\1", "binary")],
    ids=["large", "binary"],
)
def test_what_is_not_a_report_is_refused(text, why):
    with pytest.raises(BadFile, match=why):
        draft_from_text(text, source="report.md")


def test_the_code_is_never_run(tmp_path):
    draft(fenced(f"open({str(tmp_path / 'ran')!r}, 'w')\n{SCRIPT}"))
    assert list(tmp_path.iterdir()) == []
