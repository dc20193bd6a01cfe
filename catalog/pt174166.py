# /// script
# [tool.compilewatch]
# title = "Reading an attribute that a tensor lacks is an internal error even inside try/except AttributeError"
# upstream = "pytorch/pytorch#174166"
# upstream_state = "closed"
# labels = ["area: dynamo", "dynamo-triage-dec2025", "good first issue", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AttributeError: 'Tensor' object has no attribute 'step_size'"
# devices = ["cpu"]
# ///
import torch


@torch.compile(backend="eager")
def dequantize(values):
    try:
        step = values.step_size
    except AttributeError:
        step = 0.5
    return values * step


dequantize(torch.arange(3.0))
