# /// script
# [tool.compilewatch]
# title = "np.fix rounds to the nearest integer instead of towards zero"
# upstream = "pytorch/pytorch#198052"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: numpy", "oncall: pt2", "release triage"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import numpy as np
import torch


def whole_part(readings):
    return np.fix(readings)


readings = np.array([0.9, -2.75, 6.6])
got = torch.compile(whole_part, backend="eager")(readings)
np.testing.assert_array_equal(got, whole_part(readings))  # check
