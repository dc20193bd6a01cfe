# /// script
# [tool.compilewatch]
# title = "Arithmetic on a NumPy scalar returns a 0-d array instead of a scalar"
# upstream = "pytorch/pytorch#141343"
# upstream_state = "open"
# labels = ["area: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import numpy as np
import torch


@torch.compile(backend="eager")
def period(frequency):
    return 2 / frequency


got = period(np.float64(50))
assert isinstance(got, np.float64), f"{type(got).__name__} instead of float64"  # check
