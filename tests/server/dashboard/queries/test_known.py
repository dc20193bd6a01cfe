import json
import textwrap

import pytest

from compilewatch_common.signatures import Failure
from compilewatch_server.catalog.importer import MAX_PASTED_CODE
from compilewatch_server.dashboard.queries.known import MAX_CHARACTERS
from compilewatch_server.dashboard.queries.tracebacks import pasted_failures
from compilewatch_server.db.models import CandidateRow
from tests.support.factories import BUG, write_bug
from tests.support.pages import read, texts
from tests.support.processes import compilewatch
from tests.support.scenes import stage

TRACEBACK = """\
Traceback (most recent call last):
  File "/home/me/train.py", line 8, in <module>
    model(x)
  File "/venv/site-packages/torch/_inductor/ir.py", line 120, in lower
    raise ValueError(message)
torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:
ValueError: cannot lower this operator

from user code:
   File "/venv/site-packages/torch/nn/modules/linear.py", line 125, in forward
    return F.linear(input, self.weight, self.bias)

Set TORCH_LOGS="+dynamo" and TORCHDYNAMO_VERBOSE=1 for more information
"""
SCRIPT = "import torch\nrow = torch.randn(3)\ntorch.compile(lambda x: x.cummin(0))(row)\n"
HANDLED = 'Traceback (most recent call last):\n  File "x.py", line 1, in f\nKeyError: 1\n\n'


def each_line(prefix):
    return "".join(prefix + line for line in TRACEBACK.splitlines(keepends=True))


@pytest.mark.parametrize(
    "text",
    [
        TRACEBACK,
        f"It crashes:\n```python\n{TRACEBACK}```\nAny idea?",
        TRACEBACK.replace("\n", "\r\n").replace("/", "\\"),
        TRACEBACK.replace("ValueError:", "\x1b[0;31mValueError\x1b[0m:"),
        *(
            TRACEBACK.replace("ValueError:", f"{escape}[1;35mValueError{escape}[0m:").replace(
                "in lower", f"in {escape}[35mlower{escape}[0m"
            )
            for escape in ("", "^[", r"\x1b", r"\033", r"\u001b", "ESC", "\ufffd")
        ),
        each_line("[rank3]: "),
        each_line("> "),
        each_line("2026-01-05T10:11:12.1234567Z "),
        json.dumps(TRACEBACK)[1:-1],
        f"{HANDLED}During handling of the above exception, another exception occurred:\n\n{TRACEBACK}",
        "venv/torch/_inductor/ir.py:120: in lower\n    fail()\nE   ValueError: cannot lower this operator",
        "File ~/venv/torch/_inductor/ir.py:120, in Graph.lower(self)\nValueError: cannot lower this operator",
        "/lib/torch/_inductor/ir.py in lower(self)\n--> 120 fail()\nValueError: cannot lower this operator",
        BUG,
    ],
)
def test_a_traceback_is_read_however_it_was_pasted(text):
    assert pasted_failures(text) == [Failure("error", BUG)]


def test_matches_come_with_their_versions_and_the_closest_first(client, service):
    write_bug(service, "same")
    write_bug(
        service, "reported", devices=["cuda"], reported_error="ValueError: cannot lower this operator yet"
    )
    write_bug(service, "in-passing", reported_error="CppCompileError")
    write_bug(service, "unrelated", reported_error="ValueError: the shapes differ")
    stage(service, "release-cpu", {"same": "PP FF PPP", "in-passing": "FF OO O", "unrelated": "P P P"})
    found = client.post("/api/v1/known", json={"text": TRACEBACK}).json()
    assert [
        (item["bug"], item["exact"], item["is_reference"], item["seen_on"]) for item in found["items"]
    ] == [
        ("same", True, True, ["2.2.0"]),
        ("reported", False, True, []),
        ("in-passing", True, False, ["2.1.0"]),
    ]
    assert found["items"][0]["answer"]["affected"]["cpu"]["specifier"] == ">=2.2.0,<2.3.0"
    assert client.get("/api/v1/known", params={"text": "cannot lower this operator"}).json()["total"] == 3
    assert client.get("/api/v1/known", params={"text": "ValueError: out of cheese"}).json()["total"] == 0


def test_an_old_release_gives_the_cause_on_the_next_line():
    text = "TorchRuntimeError: Failed running call_method select(*(x, 3), **{}):\nindex 3 is too high"
    assert pasted_failures(text)[0] == Failure("error", "index N is too high")


@pytest.mark.database("sqlite")
def test_a_stock_phrase_about_other_names_is_no_match(client, service):
    write_bug(service, reported_error="AttributeError: 'Mul' object has no attribute 'get_size'")
    for names, total in ((("Add", "get_size"), 1), (("Linear", "bias"), 0)):
        text = "AttributeError: '{}' object has no attribute '{}'".format(*names)
        assert client.get("/api/v1/known", params={"text": text}).json()["total"] == total


def test_a_crash_is_known_by_its_signal(client, service):
    write_bug(service, reported_kind="crash", reported_error="SIGFPE")
    stage(service, "release-cpu", {"bug": "F"}, kind="crash", signature="SIGFPE")
    for text, total in (
        ("Floating point exception (core dumped)", 1),
        ("Segmentation fault (core dumped)", 0),
    ):
        assert client.get("/api/v1/known", params={"text": text}).json()["total"] == total


@pytest.mark.database("sqlite")
def test_too_long_a_paste_is_refused_and_kept_in_the_form(client):
    text = "x" * (MAX_CHARACTERS + 1)
    assert client.post("/api/v1/known", json={"text": text}).status_code == 422
    page = client.post("/known", data={"text": text})
    assert (page.status_code, text in page.text, "too many" in page.text) == (422, True, True)


@pytest.mark.database("sqlite")
@pytest.mark.parametrize(
    "error",
    [
        "ZeroDivisionError: division by zero",
        "AssertionError",
        "IndexError: list index out of range",
        "TypeError: 'NoneType' object is not iterable",
    ],
)
def test_a_failure_in_which_the_compiler_had_no_part_matches_nothing(client, service, error):
    write_bug(service, reported_error=error)
    own = '  File "/home/me/train.py", line 8, in forward\n    assert rows\n'
    module = '  File "/lib/torch/nn/modules/module.py", line 9, in _call_impl\n'
    compiler = '  File "/lib/torch/_inductor/ir.py", line 9, in lower\n'
    for frames, total in ((own, 0), (module + own, 0), (own + compiler, 1)):
        text = f"Traceback (most recent call last):\n{frames}{error}"
        assert client.post("/api/v1/known", json={"text": text}).json()["total"] == total, frames
    assert (
        "No frame of this traceback is in the compiler"
        in client.post("/known", data={"text": own + error}).text
    )
    bare = client.get("/api/v1/known", params={"text": error}).json()
    assert (bare["total"], "Paste the whole traceback" in bare["note"]) == (0, True)


@pytest.mark.database("sqlite")
def test_a_signal_is_not_called_the_same_signature(client, service):
    write_bug(service, reported_kind="crash", reported_error="SIGSEGV")
    text = "Segmentation fault (core dumped)"
    [match] = client.get("/api/v1/known", params={"text": text}).json()["items"]
    page = client.get("/known", params={"text": text}).text
    assert (match["exact"], match["signal_only"]) == (False, True)
    assert ("same signal only" in page, "same signature" in page) == (True, False)


@pytest.mark.database("sqlite")
def test_a_message_that_names_the_compiler_needs_no_frame_of_torchs(client, service):
    error = "RuntimeError: the output of CompiledFunction is a view and is being modified inplace"
    write_bug(service, reported_error=error)
    text = (
        f'Traceback (most recent call last):\n  File "train.py", line 8, in <module>\n    x.add_(4)\n{error}'
    )
    assert client.post("/api/v1/known", json={"text": text}).json()["total"] == 1


def test_an_issue_finds_each_of_its_bugs_in_any_spelling(client, service):
    write_bug(service, "ran", upstream="pytorch/pytorch#7")
    write_bug(service, "unrun", upstream="pytorch/pytorch#7", reported_kind="wrong", reported_error=None)
    write_bug(service, "unrelated", upstream="pytorch/pytorch#17")
    stage(service, "release-cpu", {"ran": "FF PPP"})
    for text in ("github.com/pytorch/pytorch/issues/7#issuecomment-1", "issue 7", " #7\n"):
        found = client.post("/api/v1/known", json={"text": text}).json()
        shown = [(item["bug"], item["signature"], item["seen_on"]) for item in found["items"]]
        assert (found["named"], shown) == (True, [("ran", BUG, ["2.1.0"]), ("unrun", "", [])]), text
    page = read(client, "/known?text=ran")
    assert texts(page, "#found h2, #found .sentence") == [
        "This is known, as 1 bug",
        "Fails on 2.1.0; fixed in 2.2.0.",
    ]
    assert client.get(page.select("footer a")[-1]["href"]).json()["named"]
    assert texts(read(client, "/known?text=issue+8"), "#found h2") == ["No bug here tracks this issue"]
    assert not client.get("/api/v1/known", params={"text": BUG}).json()["named"]


def look_up(client, text):
    return client.post("/api/v1/known", json={"text": text}).json()


def found_bugs(client, text):
    return [item["bug"] for item in look_up(client, text)["items"]]


@pytest.mark.database("sqlite")
@pytest.mark.parametrize(
    "text",
    [
        f"It is wrong:\n{SCRIPT}tensor([1., 2.])",
        "".join(f">>> {line}\n" for line in SCRIPT.splitlines()),
        "!pip install torch\n" + SCRIPT,
        textwrap.indent("def low(t):\n    return t.cummin(0)\nlow(batch)", "    "),
        f"{SCRIPT}\n{HANDLED}",
    ],
)
def test_a_script_is_read_however_it_was_pasted(client, service, text):
    write_bug(service, "lowest", SCRIPT)
    write_bug(service, "other", SCRIPT.replace("cummin", "erf"))
    service.assess()
    found = look_up(client, text)
    assert [(item["bug"], item["reason"]) for item in found["items"]] == [("lowest", "uses cummin")]
    assert (found["script"], found["operators"]) == (True, ["cummin"])


@pytest.mark.database("sqlite")
def test_code_that_cannot_be_compared_is_told_so(client, service):
    write_bug(service, code=SCRIPT)
    service.assess()
    for text, note in (
        ("import pandas\npandas.Series([1]).cummin()", "does not use torch"),
        (SCRIPT + "print(1)\n" * (MAX_PASTED_CODE // 8), "is not compared"),
    ):
        found = look_up(client, text)
        assert (found["total"], found["script"], note in found["note"]) == (0, False, True)


@pytest.mark.database("sqlite")
@pytest.mark.parametrize(
    "files",
    [
        ["nn/functional.py"],
        ["_functorch/vmap.py"],
        ["_compile.py", "_dynamo/eval_frame.py", "utils/checkpoint.py"],
    ],
)
def test_frames_in_eager_torch_are_not_the_compilers(client, service, files):
    error = "ValueError: cannot lower this operator"
    write_bug(service, reported_error=error)
    frames = "".join(f'  File "/lib/torch/{file}", line 9, in run\n' for file in files)
    assert found_bugs(client, f"Is torch._dynamo to blame?\n{frames}{error}") == []
    assert found_bugs(client, f'  File "/lib/torch/_dynamo/utils.py", line 9, in run\n{frames}{error}') == [
        "bug"
    ]


@pytest.mark.database("sqlite")
def test_eagers_exception_finds_a_missing_error_only_when_called_missing(client, service):
    error = "IndexError: index out of range in self"
    write_bug(service, reported_kind="missing_error", reported_error=error)
    assert found_bugs(client, error) == []
    assert found_bugs(client, f"fail: call 1 returned, but in eager it raises {error}") == ["bug"]
    assert found_bugs(client, f"Eager raises this, but the compiled model runs:\n{error}") == ["bug"]


def test_a_runs_log_finds_the_script_that_it_quotes(client, service):
    for name in ("cummin", "cummax"):
        write_bug(service, name, SCRIPT.replace("cummin", name), reported_error=None, reported_kind="wrong")
    log = f"fail: value of output in call 1: 1 of 2 elements differ\n\nThe call: {SCRIPT.splitlines()[-1]}\n"
    assert found_bugs(client, log) == ["cummin"]
    assert found_bugs(client, log.replace("cummin", "%")) == []


@pytest.mark.database("sqlite")
def test_a_budget_is_weak_evidence_and_a_warning_is_not(client, service):
    write_bug(service, "recompiles", reported_error=None, max_graphs=1)
    write_bug(service, "warns", reported_error=None, reported_warning="check is deprecated")
    stage(service, "release-cpu", {"recompiles": "F"}, kind="recompile", signature="breaks max_graphs")
    budget = "mine.py: fail, recompile, dynamo: graphs: 3, where max_graphs allows 1"
    for text, expected in (
        (budget, ("recompiles", True)),
        ("UserWarning: check is deprecated", ("warns", False)),
    ):
        assert [(item["bug"], item["weak"]) for item in look_up(client, text)["items"]] == [expected]
        assert ("weak evidence" in client.post("/known", data={"text": text}).text) == expected[1]
    assert found_bugs(client, f"UserWarning: check is deprecated\n{TRACEBACK}") == []


@pytest.mark.database("sqlite")
def test_the_look_up_add_and_candidates_give_one_answer(client, service, bearer):
    write_bug(service, "lowest", SCRIPT)
    service.assess()
    script = SCRIPT.replace("row", "scores").replace("(3)", "(4, 5)")
    report = f"It is wrong:\n```python\n{script}```\n"
    with service.database.write() as session:
        session.add(CandidateRow(upstream="a/b#7", title="T", state="pending", script=script, notes=[]))
    answers = (
        look_up(client, report)["items"],
        client.post("/api/v1/bugs", json={"report": report, "preview": True}, headers=bearer).json()[
            "similar"
        ],
        client.get("/api/v1/candidates").json()["items"][0]["similar"],
    )
    for answer in answers:
        assert [(each["bug"], each["reason"]) for each in answer] == [("lowest", "uses cummin")]
    (saved := service.settings.data / "report.md").write_text(report)
    said = compilewatch("add", saved, "--dry-run", "--catalog", service.settings.own_catalog).stderr
    assert "It may be a duplicate of lowest, which uses cummin." in said
