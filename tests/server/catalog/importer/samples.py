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
