"""Pieces from which the tests build reports."""

from compilewatch_server.catalog.importer import draft_from_text

SET_UP = """\
import torch

def halve(x):
    # Odd lengths matter.
    y = x.flip(0)

    return y / 2
"""
RUN = """\
x = torch.ones(
    3,
)
torch.compile(halve)(x)
"""
SCRIPT = f"{SET_UP}\n{RUN}"
TRACEBACK = """\
Traceback (most recent call last):
  File "/home/ada/work/try.py", line 9, in <module>
    out = torch.compile(other)(z)
          ~~~~~~~~~~~~~~~~~~~~^^^
  File "/home/ada/env/site-packages/torch/_inductor/graph.py", line 40, in run
    x = lower(node)
torch._dynamo.exc.BackendCompilerFailed: backend='inductor' raised:
LoweringException: IndexError: no axis 1
  target: aten.flip.default

You can suppress this exception and fall back to eager by setting:
    import torch._dynamo
    torch._dynamo.config.suppress_errors = True
"""
VERSIONS = """\
PyTorch version: 2.5.1+cu124
Is CUDA available: True
Python version: 3.12.2
[pip3] torchvision==0.20.1
"""


def fenced(code, language="python"):
    return f"```{language}\n{code}```\n"


def report(body, title="Flipping trips the compiler"):
    return f"# {title}\n\n### Describe the bug\n\n{body}\n"


def draft(body, **options):
    return draft_from_text(report(body, **options), source="report.md")


WHOLE = report(
    f"{fenced(SCRIPT)}\n### Error logs\n\n{fenced(TRACEBACK, '')}\n### Versions\n\n{VERSIONS}\ncc @ada"
)

# In the form that torch 2.13's minifier writes, for a graph with a dynamic size.
MINIFIED_213 = """\
s77 = 3

import os
os.environ['TORCHINDUCTOR_CACHE_DIR'] = '/home/ada/cache'
os.environ.pop('TORCHDYNAMO_REPRO_AFTER', None)

import torch
from torch._dynamo.testing import rand_strided
import torch._inductor.inductor_prims

import torch._functorch.config
torch._dynamo.config.debug_dir_root = '/home/ada/debug'
torch._functorch.config.selective_decompose = False

isolate_fails_code_str = None

if "__compile_source__" in globals():
    import linecache
    linecache.cache[__file__] = (len(__compile_source__), None, __compile_source__.splitlines(True), __file__)
# torch version: 2.13.0+cpu
torch._higher_order_ops.triton_kernel_wrap.kernel_side_table.reset_table()

from torch.nn import *
class Repro(torch.nn.Module):
    def forward(self, arg0_1, arg1_1):
        relu = torch.ops.aten.relu.default(arg1_1);  arg1_1 = None
        return (relu,)

def load_args(reader):
    reader.symint(3, expr='s77')  # arg0_1
    buf0 = reader.storage(None, 16*s77)
    reader.tensor(buf0, (s77, 4), is_leaf=True)  # arg1_1
load_args._version = 0
mod = Repro()
if __name__ == '__main__':
    from torch._dynamo.repro.after_aot import run_repro
    with torch.no_grad():
        run_repro(mod, load_args, command='run', save_dir='/home/ada/debug', tracing_mode='symbolic')
        # mod, args = run_repro(mod, load_args, command='get_args')
"""
