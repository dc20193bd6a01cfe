"""Scripts for an accelerator, on the CPU."""

import base64

import pytest

from compilewatch_common.bugs import Bug, Metadata
from compilewatch_common.tasks import Judge
from tests.worker.harness.kinds import PREAMBLE

pytestmark = pytest.mark.torch

WRONG = "each(lambda t: t + 1)(torch.neg)"
SCRIPTS = {
    "wrong": (f"{WRONG}(x.cuda())", "fail", "cuda"),
    "sound": ("sound(torch.neg)(x.to(torch.device('cuda:0')))\ntorch.cuda.synchronize()", "pass", "cuda"),
    "made_inside_the_call": ("sound(lambda: torch.ones(2, device='cuda'))()", "pass", "cuda"),
    "stops_without_a_gpu": (f"if not torch.cuda.is_available():\n    sys.exit()\n{WRONG}(x)", "fail", "cuda"),
    "guarded": (f"if torch.cuda.is_available():\n    {WRONG}(x.cuda())", "fail", "cuda"),
    "catches_everything": (f"try:\n    {WRONG}(x.cuda())\nexcept Exception:\n    pass", "fail", "cuda"),
    "cpu_first": (f"sound(torch.neg)(x)\n{WRONG}(x.to('cuda'))", "fail", "cuda"),
    "autocast": (
        "x = x.cuda()\nwith torch.autocast('cuda'):\n"
        "    assert sound(torch.mm)(x[None], x[:, None]).dtype == torch.half",
        "pass",
        "cuda",
    ),
    "xpu": (f"{WRONG}(x.to('xpu'))", "fail", "xpu"),
    "mps": (f"sound(torch.neg)(x)\n{WRONG}(x.to('mps'))", "fail", "mps"),
    "picks_its_device": (
        "sound(torch.neg)(x.to('cuda' if torch.cuda.is_available() else 'cpu'))",
        "pass",
        None,
    ),
    "uses_a_gpu_if_it_can": (
        "if torch.cuda.is_available():\n    x = x.cuda()\nsound(torch.neg)(x)",
        "pass",
        None,
    ),
    "needs_a_stream": ("x = x.cuda()\ntorch.cuda.Stream()\nsound(torch.neg)(x)", "skip", "cuda"),
    "forces_a_choice_for_gpus": (
        "def backend(graph, inputs):\n    raise type('NoValidChoicesError', (RuntimeError,), {})\n"
        "torch.compile(lambda x: x + 1, backend=backend)(x.cuda())",
        "skip",
        "cuda",
    ),
    "reads_triton_code": (
        "from torch._inductor.utils import run_and_get_code\nx = x.cuda()\nsound(torch.neg)(x)\n"
        "assert run_and_get_code(sound(torch.abs), x)[1][0].count('triton')",
        "skip",
        "cuda",
    ),
}


@pytest.fixture(scope="module")
def outcomes(judge_all, task):
    return dict(zip(SCRIPTS, judge_all([task(PREAMBLE + each[0]) for each in SCRIPTS.values()]), strict=True))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_is_moved_unless_it_picks_its_own_device(outcomes, name):
    outcome, (_, verdict, source) = outcomes[name], SCRIPTS[name]
    assert (outcome.verdict, outcome.moved_from) == (verdict, source), outcome.log
    assert outcome.reason.startswith("moved from") == bool(source and verdict != "skip")


def test_a_pass_after_a_move_is_no_verdict_on_the_script_as_written(outcomes):
    names = "wrong", "sound", "picks_its_device"
    assert [outcomes[name].as_written().verdict for name in names] == ["fail", "skip", "pass"]


def test_autocast_that_turns_itself_off_moves_only_a_bug_from_cuda(judge_all, task):
    script = PREAMBLE + "with torch.autocast('cuda'):\n    sound(torch.neg)(x)"
    found = judge_all([task(script, {"devices": [device]}) for device in ("cuda", "cpu")])
    assert [outcome.moved_from for outcome in found] == ["cuda", None]


def test_a_tied_bug_is_not_moved(judge):
    outcome = judge(PREAMBLE + SCRIPTS["wrong"][0], {"devices": ["cuda"], "tied_to": "cuda"})
    assert (outcome.verdict, outcome.reason) == ("skip", "this bug is tied to CUDA, and this run is on CPU")


def test_helper_modules_move_with_their_script(judge_all):
    files = {"data.py": base64.b64encode(b"import torch\nones = torch.ones(2).cuda()").decode()}
    script = f"{PREAMBLE}import data\n{WRONG}(data.ones)"
    bug = Bug(id="bug", script=script, meta=Metadata(files=list(files)), files=files)
    [outcome] = judge_all([Judge(bug=bug)])
    assert (outcome.kind, outcome.moved_from) == ("wrong", "cuda")
