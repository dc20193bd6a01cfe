"""What the oracle makes of failures that need a GPU, or a kernel without namespaces, to happen for real."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from compilewatch_common.bugs import Bug
from compilewatch_worker.oracle.case import Case
from compilewatch_worker.oracle.obstacles import lacks_accelerator
from compilewatch_worker.oracle.trace import Ending, Raised, Stop, Trace
from compilewatch_worker.oracle.verdict import judge


def judged(device, text, frames=(), **facts):
    kind, _, message = text.partition(": ")
    raised = Raised(type=kind, message=message, frames=frames, lines=[1], from_compiler=False, traceback=text)
    eager = Trace(
        Path("/scratch/pass"), started=True, ending=Ending(), stops=[Stop(raised, False, None)], **facts
    )
    return judge(Case(Bug(id="bug", script="pass"), device, None, SimpleNamespace(eager=lambda: eager)))


@pytest.mark.parametrize(
    "text",
    [
        "RuntimeError: No CUDA GPUs are available",
        "RuntimeError: CUDA driver initialization failed, you might not have a CUDA gpu.",
        "RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 304: OS call failed",
        "AcceleratorError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    ],
)
def test_cuda_that_does_not_start_inside_a_run_is_infra(text):
    judgement = judged("cuda", text)
    assert (judgement.verdict, judgement.reason) == ("infra", f"CUDA did not start: {text}")


def test_words_that_only_end_like_a_missing_gpu_excuse_nothing():
    raised = Raised(
        type="KeyError", message="dino cuda", frames=[], lines=[], from_compiler=False, traceback=""
    )
    assert not lacks_accelerator(Trace(Path("/scratch/pass"), errors=[raised]))


@pytest.mark.parametrize(
    "text", ["No CUDA GPUs are available", "Cannot re-initialize CUDA in forked subprocess."]
)
def test_the_same_on_a_cpu_is_a_skip_that_names_the_gpu(text):
    judgement = judged("cpu", f"RuntimeError: {text}")
    assert (judgement.verdict, judgement.reason[:14]) == ("skip", "it needs a GPU")


@pytest.mark.parametrize(
    ("text", "file", "what"),
    [
        (
            "RuntimeError: [enforce fail at gloo/transport/tcp/device.cc:33] Operation not permitted",
            "",
            "a socket",
        ),
        ("PermissionError: [Errno 13] Permission denied", "multiprocessing/synchronize.py", "shared memory"),
    ],
)
def test_without_namespaces_the_reason_names_what_was_refused_and_why(text, file, what):
    judgement = judged("cpu", text, [(file, "f")], not_private="unshare: Operation not permitted")
    assert judgement.verdict == "skip"
    assert judgement.reason.startswith(
        f"the sandbox refused {what}, as this machine cannot give a run its own (unshare"
    )


def test_an_old_package_loader_that_is_refused_tmp_is_a_skip():
    judgement = judged("cpu", "RuntimeError: Failed to create temporary directory: Permission denied")
    assert (judgement.verdict, "no /tmp of its own" in judgement.reason) == ("skip", True)
