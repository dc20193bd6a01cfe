# /// script
# [tool.compilewatch]
# title = "The builtin round fails to trace on a NumPy scalar"
# upstream = "pytorch/pytorch#141258"
# upstream_state = "open"
# labels = ["area: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AttributeError: 'ndarray' object has no attribute '__round__'"
# devices = ["cpu"]
# ///
import numpy as np
import torch


@torch.compile(backend="eager")
def repeat_enough(values):
    return values * int(round(np.ceil(2.4)))


repeat_enough(torch.ones(2))
