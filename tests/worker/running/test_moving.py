"""The rewriting of a script for another device. tests/worker/harness/test_moved.py runs such scripts."""

import ast

import pytest

from compilewatch_common.catalog import load_catalog
from compilewatch_common.resources import BUNDLED_CATALOG
from compilewatch_worker.running.moving import accelerators_named, moved, with_default_device


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('torch.device("cuda:0")', 'torch.device("cpu")'),
        ('x.to(f"cuda:{rank}"), "cuda:%d" % n', 'x.to(f"cpu:{rank}"), "cpu:%d" % n'),
        ("x.cuda().is_cuda, y.cuda(0, non_blocking=bool(z))", "x.cpu().is_cpu, y.cpu()"),
        ("ones(2, device=0).to(0)", 'ones(2, device="cpu").to("cpu")'),
        ('autocast("cuda")', 'autocast("cpu", dtype=torch.float16)'),
        ("torch.cuda.amp.autocast()", "torch.cpu.amp.autocast(dtype=torch.float16)"),
        (
            'autocast("cuda", torch.bfloat16), autocast("cpu")',
            'autocast("cpu", torch.bfloat16), autocast("cpu")',
        ),
        ("torch.cuda.synchronize(\n    device,\n)", "(None\n\n)"),
        ("assert torch.cuda.is_available()", "assert True"),
        ("print(f'on {torch.cuda.get_device_name(0)}')", "print(f'on {None}')"),
        ("torch.cuda.FloatTensor(3)", "torch.FloatTensor(3)"),
        (
            'lib.impl("op", f, "CUDA"), init_process_group("nccl")',
            'lib.impl("op", f, "CPU"), init_process_group("gloo")',
        ),
        ('print("cuda: is slow", "barracuda", cudagraphs)', None),
    ],
)
def test_what_people_write_for_cuda_is_put_on_the_cpu(written, expected):
    assert moved(written, "cuda", "cpu") == (expected or written)


def test_other_accelerators_go_to_either_device():
    code = "if torch.backends.mps.is_available(): x.to('mps')"
    assert (accelerators_named(code), moved(code, "mps", "cuda")) == (["mps"], "if True: x.to('cuda')")
    assert moved("x.xpu(); torch.xpu.synchronize()", "xpu", "cpu") == "x.cpu(); None"


def test_a_script_for_the_cpu_keeps_its_low_precision_and_its_arrays():
    code = "with autocast('cpu'): x.numpy(), Generator()"
    expected = "with autocast('cuda', dtype=torch.bfloat16): x.cpu().numpy(), Generator('cuda')"
    assert moved(code, "cpu", "cuda") == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (
            "é = torch.eye(len(torch.ones(2)))",
            'é = torch.eye(len(torch.ones(2, device="cuda")), device="cuda")',
        ),
        ("torch.full(\n  (2,),\n  1,  # one\n)", 'torch.full(\n  (2,),\n  1,  # one\ndevice="cuda")'),
        ("torch.zeros((2,))", 'torch.zeros((2,), device="cuda")'),
        ('torch.ones(2, device="cpu")', 'torch.ones(2, device="cuda")'),
        ('with torch.device("meta"): torch.ones(2)', None),
        ('init_process_group("gloo")', 'init_process_group("nccl")'),
        ('torch.ones(2, **like), torch.ones_like(x), f"{torch.ones(2)}", np.ones(2)', None),
    ],
)
def test_a_script_for_the_cpu_names_cuda_wherever_it_makes_a_tensor(written, expected):
    assert moved(written, "cpu", "cuda") == (expected or written)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (
            "import os\nimport torch  # é\n",
            'import os\nimport torch; torch.set_default_device("cuda")  # é\n',
        ),
        (
            "from __future__ import annotations\nfrom lib import (\n  a)\n",
            "from __future__ import annotations\nfrom lib import (\n  a); "
            '__import__("torch").set_default_device("cuda")\n',
        ),
    ],
)
def test_the_default_device_is_set_where_torch_is_imported(code, expected):
    assert with_default_device(code, "cuda") == expected


def test_every_bundled_bug_stays_python_of_as_many_lines():
    for bug in load_catalog([BUNDLED_CATALOG]).bugs.values():
        if "cuda" in bug.meta.devices:
            code = moved(bug.code, "cuda", "cpu")
        else:
            code = with_default_device(moved(bug.code, "cpu", "cuda"), "cuda")
        ast.parse(code)
        assert (code != bug.code, bug.with_code(code).code) == (True, code), bug.id
        assert bug.with_code(code).text.count("\n") == bug.text.count("\n")
