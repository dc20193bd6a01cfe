# /// script
# [tool.compilewatch]
# title = "Inside a torch.device block, multiplying a NumPy array looks for the tensor method mul on it"
# upstream = "pytorch/pytorch#156162"
# upstream_state = "open"
# labels = ["area: dynamo"]
# reported_version = "2.7.1"
# reported_kind = "error"
# reported_error = "AttributeError: 'ndarray' object has no attribute 'mul'"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import numpy as np
import torch


@torch.compile(backend="eager")
def brighten(pixels):
    return pixels * 1.5


pixels = np.arange(6.0).reshape(2, 3)
with torch.device("cpu"):
    brighten(pixels)
