# /// script
# [tool.compilewatch]
# title = "np.cumsum of an int8 array stays int8 and wraps around where NumPy widens to int64"
# upstream = "pytorch/pytorch#198056"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: numpy", "module: type promotion", "module: unsigned int", "oncall: pt2"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import numpy as np
import torch


def running_total(counts):
    return np.cumsum(counts)


counts = np.array([90, 80, 70], dtype=np.int8)
got = torch.compile(running_total, backend="eager")(counts)
np.testing.assert_array_equal(got, running_total(counts))  # check
