"""The devices that a report's bug gets."""

import pytest

from tests.server.catalog.importer.samples import SCRIPT, VERSIONS, draft, fenced

BOTH, EITHER = ["cuda", "cpu"], ["cpu", "cuda"]


@pytest.mark.parametrize(
    ("line", "devices"),
    [
        ("print('cuda is not needed')  # device='cuda'", ["cpu"]),
        ("if torch.cuda.is_available(): torch.cuda.manual_seed_all(0)", ["cpu"]),
        ("if x.device.type == 'cuda': torch.cuda.synchronize()", ["cpu"]),
        ("x.to('cuda:0')", BOTH),
        ("torch.ones(1).cuda().cpu()", BOTH),
        ("x.to('cuda' if torch.cuda.is_available() else 'cpu')", EITHER),
        ("if torch.cuda.is_available(): x.cuda()", EITHER),
        ("if not torch.cuda.is_available(): raise SystemExit(2)\nx.cuda()", ["cuda"]),
        ("x.cuda(1)", ["cuda"]),
        ("x.to('cuda').to('cpu')", ["cuda"]),
        ("x.cuda()\ntorch.cuda.synchronize()", ["cuda"]),
        ("import triton\nx.cuda()", ["cuda"]),
        ("torch.compile(halve, mode='reduce-overhead')(x.cuda())", ["cuda"]),
    ],
)
def test_devices_come_from_the_code(line, devices):
    assert draft(fenced(f"{SCRIPT}{line}\n")).bug.meta.devices == devices


@pytest.mark.parametrize(
    ("text", "devices"),
    [
        ("Counting a mask on the GPU gives the wrong dtype.", BOTH),
        (f"{VERSIONS}cuDNN version: 9\nCPU:\n[pip3] triton==3.1\n[pip3] nvidia-cudnn-cu12==9", BOTH),
        ("It also crashes on CPU, with the same error.", BOTH),
        ("The Triton kernel is wrong. The same happens on the CPU.", BOTH),
        ("The Triton kernel is wrong.", ["cuda"]),
        ("It fails on CUDA, but the CPU is fine.", ["cuda"]),
        ("It doesn't happen on CPU.", ["cuda"]),
        ("This only happens on the GPU.", ["cuda"]),
        ("RuntimeError: CUDA error: an illegal memory access", ["cuda"]),
    ],
)
def test_code_for_cuda_gets_the_cpu_too_unless_the_report_ties_it_to_cuda(text, devices):
    result = draft(fenced(f"{SCRIPT}x.cuda()\n") + text)
    assert result.bug.meta.devices == devices
    assert any("run on the CPU too" in note for note in result.notes) == (devices == BOTH)


@pytest.mark.parametrize(
    ("written", "moved"),
    [
        ("import habana_frameworks.torch\nx.to('é' and 'hpu')", "x.to('é' and \"cpu\")"),
        ("print('xpu:', torch.xpu.is_available())\nx.to('xpu')", 'x.to("cpu")'),
        ("assert torch.backends.mps.is_available()\nx.to('mps:0')", 'assert True\nx.to("cpu")'),
        ("if torch.xpu.is_available():\n    x.xpu()\ntorch.xpu.synchronize()", "if True:\n    x.cpu()"),
        ("x.to('mps' if torch.mps.is_available() else 'cpu')", None),
    ],
)
def test_a_device_without_a_channel_becomes_the_cpu(written, moved):
    result = draft(fenced(f"{SCRIPT}{written}\n"))
    assert (result.bug.code, result.bug.meta.devices) == (f"{SCRIPT}{moved or written}\n", ["cpu"])
    assert any(note.startswith("Replaced the device") for note in result.notes) == bool(moved)
