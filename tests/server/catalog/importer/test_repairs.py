import pytest

from tests.server.catalog.importer.samples import SCRIPT, draft, fenced


def code_of(script):
    return draft(fenced(script)).bug.code


def test_standard_imports_are_added():
    script = "net = nn.Linear(1, 1)\nnet.compile()\nF.relu(net(torch.tensor(np.ones(1))))\n"
    imports = "import numpy as np\nimport torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
    assert code_of(script) == f"{imports}\n{script}"


def test_imports_go_below_a_docstring_and_future_imports():
    head = '"""Why."""\nfrom __future__ import annotations\n'
    assert code_of(f"{head}torch.compile(abs)(1)\n") == f"{head}import torch\n\ntorch.compile(abs)(1)\n"


def test_a_name_is_imported_as_the_report_does_elsewhere():
    body = f"{fenced('torch.compile(fft)(torch.ones(2))')}\n[user]\n{fenced('from torch.fft import fft')}"
    assert draft(body).bug.code.startswith("import torch\nfrom torch.fft import fft\n")


def test_an_undefined_name_in_dead_code_is_no_obstacle():
    assert "nowhere" in code_of(f"{SCRIPT}def spare():\n    return nowhere\n")


def test_known_packages_become_dependencies_and_unused_ones_go():
    bug = draft(
        fenced(f"import pytest, os\nimport lab_tools\nfrom PIL import Image\n{SCRIPT}Image.new()\n")
    ).bug
    assert bug.code.startswith("import os\nfrom PIL import Image\nimport torch\n")
    assert bug.meta.dependencies == ["pillow"]


def test_an_import_that_registers_operators_stays():
    bug = draft(fenced(f"import torchvision\n{SCRIPT}torch.ops.torchvision.nms(x)\n")).bug
    assert bug.meta.dependencies == ["torchvision"]


def test_a_block_inside_a_report_cannot_name_packages():
    bug = draft(fenced(f'# /// script\n# dependencies = ["anything"]\n# ///\n{SCRIPT}')).bug
    assert (bug.code, bug.meta.dependencies) == (SCRIPT, [])


def test_a_function_that_is_never_called_is_called():
    script = "import torch\ndef show(n=2):\n    torch.compile(torch.sin)(torch.ones(n))\n"
    assert code_of(script) == f"{script}\n\nshow()\n"


def test_a_commented_out_call_whose_result_is_used_is_restored():
    script = "import torch\nf = torch.compile(abs)\n# spare = f(0)\n# got = f(1)\nprint(got)\n"
    assert code_of(script) == script.replace("# got", "got")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(1)  # raises\ntorch.compile(f)(1)\n", "torch.compile(f)(1)\n"),
        ("g = torch.compile(f)\na = f(1)\nb = g(1)\nassert a == b\n", "g = torch.compile(f)\nb = g(1)\n"),
        ("try:\n    f(1)\nexcept KeyError:\n    pass\ntorch.compile(f)(1)\n", None),
        ("torch.compile(f)(1)\nf(1)\n", None),
        ("f = torch.compile(f)\nf(1)\n", None),
        ("a = f(1)\ntorch.compile(f)(a)\n", None),
    ],
)
def test_an_eager_call_that_raises_does_not_hide_the_compiled_one(before, after):
    head = "import torch\nf = {}.pop\n"
    bug = draft(fenced(head + before), title="Compile silently accepts what eager rejects").bug
    assert bug.code == head + (after or before)


def test_a_lone_test_method_runs_without_its_class():
    method = """\
    @skipIfWindows(
        msg="slow")
    def test_sine(self, device):
        x = torch.ones(2, device=device)
        self.assertEqual(torch.compile(torch.sin)(x), x.sin())
"""
    expected = """\
import torch
import unittest

def test_sine(self, device):
    x = torch.ones(2, device=device)
    torch.testing.assert_close(torch.compile(torch.sin)(x), x.sin())


test_sine(unittest.TestCase(), "cpu")
"""
    assert code_of(method) == expected


def test_a_test_class_runs_without_a_runner():
    code = code_of("""\
import torch
from torch.testing._internal.common_utils import TestCase, run_tests
class Sine(TestCase):
    def test_one(self):
        torch.compile(torch.sin)(torch.ones(1))
if __name__ == "__main__":
    run_tests()
""")
    assert "class Sine(unittest.TestCase):" in code
    assert "_internal" not in code
    assert code.endswith("    pass\n\n\ncase = Sine()\ncase.test_one()\n")


def test_a_failure_in_the_compile_call_itself_needs_no_inputs():
    result = draft(fenced("import torch\ntorch.compile(torch.Tensor.add_)\n"))
    assert "The code never calls what it compiles." in result.notes


@pytest.mark.parametrize(
    "script",
    [
        "import torch\ntorch._dynamo.optimize('aot_eager')(abs)(1)\n",
        "from torch import compile as fast\nfast(abs)(1)\n",
        "import torch as th\nth.compile(abs)(1)\n",
        "import torch\n@torch.compile\nclass Net(torch.nn.Identity): ...\nNet()(1)\n",
    ],
)
def test_other_ways_to_compile(script):
    assert code_of(script) == script


MINIFIED = """\
import torch
from torch._dynamo.testing import rand_strided
torch._dynamo.config.load_config(b'\\x80\\x02}q\\x00.')
torch._inductor.config.custom_pass = <function tidy at 0x7f00>
torch._inductor.config.fallback_random = True

class Repro(torch.nn.Module):
    def forward(self, arg0_1):
        return (torch.ops.aten.neg.default(arg0_1),)

"""


def test_minifier_output_with_stored_tensors():
    code = code_of(f"""{MINIFIED}\
def load_args(reader):
    buf0 = reader.storage('9f2c', 16)
    reader.tensor(buf0, (4,), is_leaf=True)
load_args._version = 0
mod = Repro()
if __name__ == '__main__':
    from torch._dynamo.repro.after_dynamo import run_repro
    with torch.no_grad():
        run_repro(mod, load_args, save_dir='/home/ada/checkpoints', backend='aot_eager')
""")
    assert "reader.storage(None, 16)" in code
    assert "fallback_random = True" in code
    assert not any(word in code for word in ("load_config", "custom_pass", "run_repro", "rand_strided"))
    assert code.endswith('with torch.no_grad():\n    torch.compile(mod, backend="aot_eager")(*args)\n')


def test_minifier_output_that_calls_inductor_directly():
    code = code_of(f"""{MINIFIED}\
args = [((4,), (1,), torch.float32, 'cpu')]
args = [rand_strided(sh, st, dt, dev) for (sh, st, dt, dev) in args]
mod = make_fx(Repro(), tracing_mode='real')(*args)

from torch._inductor.compile_fx import compile_fx_inner
compiled = compile_fx_inner(mod, args)
compiled(args)
""")
    assert code.endswith("in args]\nmod = Repro()\n\n\ntorch.compile(mod)(*args)\n")


def test_home_paths_and_cc_lists_are_dropped():
    body = fenced(f"{SCRIPT}# cc @ada\ntorch.save(x, '/nfs/home/ada/runs/x.pt')\n")
    script = draft(
        f"{body}OSError: /Users/ada/k.so is gone", title="See C:\\Users\\ada\\a.py cc @ada"
    ).bug.script
    assert "ada" not in script
    assert "torch.save(x, 'x.pt')" in script
    assert "OSError: k.so is gone" in script


@pytest.mark.parametrize(
    ("text", "env"),
    [
        ("$ TORCH_LOGS=+all TORCHINDUCTOR_FREEZING=1 python a.py", {"TORCHINDUCTOR_FREEZING": "1"}),
        ('export ATEN_CPU_CAPABILITY="avx2"', {"ATEN_CPU_CAPABILITY": "avx2"}),
        ("It fails only with `OMP_NUM_THREADS=4`.", {"OMP_NUM_THREADS": "4"}),
        ("OMP_NUM_THREADS=1 python a.py  # works\nOMP_NUM_THREADS=2 python a.py", {"OMP_NUM_THREADS": "2"}),
        ("Setting TORCHINDUCTOR_FREEZING=0 avoids it.", {}),
        ("LD_PRELOAD=a.so PATH=bin TORCHDYNAMO_DISABLE=1 TORCHINDUCTOR_CACHE_DIR=c python a.py", {}),
    ],
)
def test_environment_variables_outside_the_script(text, env):
    assert draft(f"{fenced(SCRIPT)}\n{text}").bug.meta.env == env


@pytest.mark.parametrize(
    ("script", "env"),
    [
        (f"# OMP_NUM_THREADS=2 python a.py\n{SCRIPT}", {"OMP_NUM_THREADS": "2"}),
        (f"import os\nos.environ['OMP_NUM_THREADS'] = '2'\n{SCRIPT}", {}),
        (f"OMP_NUM_THREADS=2\n{SCRIPT}", {}),
    ],
)
def test_environment_variables_in_the_script_have_the_effect_that_they_had(script, env):
    assert draft(fenced(script)).bug.meta.env == env
