# /// script
# [tool.compilewatch]
# title = "In-place division of a transposed softmax fails in Inductor's scheduler"
# upstream = "pytorch/pytorch#93371"
# upstream_state = "closed"
# labels = ["area: inductor", "module: inductor", "oncall: pt2", "triaged"]
# reported_version = "2.0.0.dev20230130"
# reported_kind = "error"
# reported_error = "AttributeError: 'PermuteView' object has no attribute 'make_indexer'"
# workaround = "Use the out-of-place div instead of div_."
# devices = ["cpu"]
# ///
import torch


@torch.compile
def halve(scores):
    return scores.softmax(dim=1).transpose(0, 3).div_(2.0)


torch.manual_seed(0)
halve(torch.rand(4, 6, 4, 1))
