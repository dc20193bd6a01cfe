# /// script
# [tool.compilewatch]
# title = "Normalising a zeroed and reshaped tensor with dynamic shapes leaves a graph that cannot be sorted"
# upstream = "pytorch/pytorch#164059"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: gradients", "area: inductor", "oncall: pt2", "topic: fuzzer"]
# reported_kind = "error"
# reported_error = "AssertionError at stable_topological_sort"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F


def normalise_blank(sheet):
    blank = sheet.clone().zero_()
    return F.layer_norm(blank.view(3, 4, 5), (5,))


sheet = torch.ones(2, 30, 1, requires_grad=True)
got = torch.compile(normalise_blank, fullgraph=True, dynamic=True)(sheet)
got.sum().backward()
torch.testing.assert_close(got, normalise_blank(sheet))  # check
