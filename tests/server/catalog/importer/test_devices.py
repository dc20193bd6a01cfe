"""The devices that a report is taken to be about."""

import pytest

from tests.server.catalog.importer.samples import SCRIPT, VERSIONS, draft, fenced

CUDA, BOTH, EITHER = ["cuda"], ["cuda", "cpu"], ["cpu", "cuda"]


@pytest.mark.parametrize(
    ("line", "devices"),
    [
        ("print('cuda is not needed')  # device='cuda'", ["cpu"]),
        ("if torch.cuda.is_available(): torch.cuda.manual_seed_all(0)", ["cpu"]),
        ("if x.device.type == 'cuda': torch.cuda.synchronize()", ["cpu"]),
        ("x.to('cuda:0')", CUDA),
        ("torch.ones(1).cuda().cpu()", CUDA),
        ("x.to('cuda' if torch.cuda.is_available() else 'cpu')", EITHER),
        ("if torch.cuda.is_available(): x.cuda()", EITHER),
        ("if torch.cuda.is_available(): torch.compile(halve)(x.cuda())", CUDA),
        ("if not torch.cuda.is_available(): raise SystemExit(2)\nx.cuda()", CUDA),
        ("x.cuda(1)", CUDA),
        ("x.to('hpu')", ["hpu"]),
        ("print('xpu:', torch.xpu.is_available())\nx.to('xpu')", ["xpu"]),
        ("assert torch.backends.mps.is_available()\nx.to('mps:0')", ["mps"]),
        ("x.to('mps' if torch.mps.is_available() else 'cpu')", ["cpu"]),
    ],
)
def test_devices_come_from_the_code_which_stays_as_it_is(line, devices):
    bug = draft(fenced(f"{SCRIPT}{line}\n")).bug
    assert (bug.meta.devices, bug.meta.runs_on, bug.code) == (devices, ["cpu", "cuda"], f"{SCRIPT}{line}\n")


@pytest.mark.parametrize(
    ("text", "devices"),
    [
        ("Counting a mask on the GPU gives the wrong dtype.", CUDA),
        (f"{VERSIONS}cuDNN version: 9\nCPU:\n[pip3] triton==3.1\n[pip3] nvidia-cudnn-cu12==9", CUDA),
        ("It also crashes on CPU, with the same error.", BOTH),
        ("The Triton kernel is wrong. The same happens on the CPU.", BOTH),
        ("It fails on CUDA, but the CPU is fine.", CUDA),
        ("It doesn't happen on CPU.", CUDA),
    ],
)
def test_code_for_cuda_is_reported_on_the_cpu_too_only_if_the_report_says_so(text, devices):
    assert draft(fenced(f"{SCRIPT}x.cuda()\n") + text).bug.meta.devices == devices
