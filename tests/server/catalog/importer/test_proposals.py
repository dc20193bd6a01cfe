"""The keys that a report's words call for."""

import pytest

from compilewatch_common.bugs import SYMPTOM_KINDS
from tests.server.catalog.importer.samples import SCRIPT, TRACEBACK, draft, fenced

STRICT = SCRIPT.replace("(halve)", "(halve, fullgraph=True)")
DYNAMIC = SCRIPT.replace("(halve)", "(halve, dynamic=True)")
LOGGED = "W0607 13:28:37.211000 4419 torch/_dynamo/guards.py:18] [0/9] "


@pytest.mark.parametrize(
    ("title", "script", "text", "key", "value"),
    [
        ("A second call of flip recompiles", SCRIPT, "", "max_graphs", 1),
        ("flip recompiles on every call", SCRIPT, "", "max_graphs", 2),
        ("Recompilation for each size", DYNAMIC, "", "max_graphs", 1),
        ("flip recompiles", f"{SCRIPT}for n in range(9): halve(x)\n", "", "max_graphs", 2),
        ("Needless recompile", f"{SCRIPT}torch.compile(abs)(x)\n", "", "max_graphs", 2),
        ("flip should not recompile under no_grad", SCRIPT, "", "max_graphs", 1),
        ("Graph break on flip", SCRIPT, "", "max_graph_breaks", 0),
        ("flip breaks the graph", SCRIPT, "Unsupported: call_method flip", "max_graph_breaks", 0),
        (
            "Regression in flip",
            SCRIPT,
            "It had no graph breaks. Now there is a graph break at flip.",
            "max_graph_breaks",
            0,
        ),
        (
            "flip is not traced",
            SCRIPT,
            "It should be one graph, but flip causes two graph breaks.",
            "max_graph_breaks",
            0,
        ),
        ("Regression in flip", SCRIPT, "The second call triggers a recompile.", "max_graphs", 1),
        ("One graph break too many", f"{SCRIPT}torch._dynamo.graph_break()\n", "", "max_graph_breaks", 1),
        (
            "Spurious warning about a flipped axis",
            SCRIPT,
            "a.py:3: UserWarning: TF32 is off\nb.py:9: UserWarning: The flipped axis of size 3 is odd.",
            "reported_warning",
            "The flipped axis of size",
        ),
        ("Noisy log", SCRIPT, f"{LOGGED}Ignored guard s0 < 7", "reported_warning", "Ignored guard"),
        ("fullgraph does not raise on flip", STRICT, "", "expects_refusal", "Unsupported"),
        (
            "flip silently falls back",
            SCRIPT,
            "It should raise a `ValueError`.",
            "expects_refusal",
            "ValueError",
        ),
        ("Compile time grows steeply with flips", SCRIPT, "", "max_compile_ratio", 5),
        ("Flips slow everything down", SCRIPT, "Compilation time is an hour.", "max_compile_ratio", 5),
        ("flip is very slow to compile", SCRIPT, "", "max_compile_ratio", 5),
        ("Compiled flip is 16x slower than eager", SCRIPT, "", "max_slowdown", 4),
        ("Compiled flip is slow", SCRIPT, "It is about 9 times slower.", "max_slowdown", 3),
        ("Performance regression in flip", SCRIPT, "", "max_slowdown", 1.5),
    ],
)
def test_a_key_is_proposed_and_a_note_says_so(title, script, text, key, value):
    result = draft(fenced(script) + text, title=title)
    meta = result.bug.meta
    assert (meta.symptom_keys, getattr(meta, key)) == ([key], value)
    assert (meta.reported_kind, meta.reported_error) == (SYMPTOM_KINDS[key], None)
    assert [note for note in result.notes if note.startswith(f"Proposed `{key} = ")]


@pytest.mark.parametrize(
    ("title", "script", "text"),
    [
        ("Wrong results after a graph break", SCRIPT, ""),
        ("A graph break on flip does not resume", SCRIPT, ""),
        ("State is lost across a graph break", SCRIPT, ""),
        ("Graph break on flip", STRICT, "torch._dynamo.exc.Unsupported: call_method flip"),
        ("Recompiling flip crashes", SCRIPT, TRACEBACK),
        ("flip does not recompile when it should", SCRIPT, ""),
        ("flip recompiles", f"{SCRIPT}assert CompileCounter().frame_count == 1\n", ""),
        ("flip does not raise", f"{STRICT}with pytest.raises(KeyError):\n    halve(x)\n", ""),
        ("flip does not raise", STRICT, "Eager raises `KeyError: 1`, but the compiled function succeeds."),
        ("Wrong results without any warning", SCRIPT, "a.py:3: UserWarning: TF32 is switched off"),
        ("flip fails after a warning", SCRIPT, f"a.py:3: UserWarning: TF32 is switched off\n{TRACEBACK}"),
        (
            "iter does not raise StopIteration",
            f"{STRICT}try:\n    next(iter(x))\nexcept StopIteration:\n    pass\n",
            "",
        ),
        ("Odd flip", SCRIPT, "There are no graph breaks. I looked for a graph break in the logs."),
        ("Odd flip", SCRIPT, "There is a graph break at the print, which is expected."),
        ("Odd flip", SCRIPT, "It goes away if there is a graph break."),
        ("flip leaks memory", SCRIPT, "There is a graph break at flip."),
        ("flip gives wrong results", SCRIPT, "There is a graph break at flip."),
        ("An odd warning", SCRIPT, "I lost the log."),
        ("Slow flip segfaults", SCRIPT, ""),
    ],
)
def test_no_key_is_proposed_for_another_complaint_or_a_script_that_checks_itself(title, script, text):
    assert draft(fenced(script) + text, title=title).bug.meta.symptom_keys == []


@pytest.mark.parametrize(
    ("lines", "models"),
    [
        ("AutoModel.from_pretrained('a/b')\nAutoTokenizer.from_pretrained('a/b')", ["a/b"]),
        ("name = 'gpt2'\nAutoModel.from_pretrained(name, revision='v1')", ["gpt2@v1"]),
        ("from transformers import pipeline\npipeline('fill-mask', model='a/b')", ["a/b"]),
    ],
)
def test_models_that_the_code_names_are_proposed(lines, models):
    result = draft(fenced(f"{SCRIPT}{lines}\n"))
    assert (result.bug.meta.models, result.bug.meta.dependencies) == (models, ["transformers"])
    assert f"Proposed `models`, as the code loads {models[0]} from Hugging Face." in result.notes
    assert "The code downloads something, and runs have no network." not in result.notes


@pytest.mark.parametrize(
    "line",
    ["AutoModel.from_pretrained('./mine')", "AutoModel.from_pretrained(input())", "torch.hub.load('a')"],
)
def test_a_download_that_is_no_named_model_gets_a_note(line):
    result = draft(fenced(f"{SCRIPT}{line}\n"))
    assert result.bug.meta.models == []
    assert "The code downloads something, and runs have no network." in result.notes
