# /// script
# [tool.compilewatch]
# title = "An empty module container counts as true once it is compiled"
# upstream = "pytorch/pytorch#159139"
# upstream_state = "open"
# labels = ["area: dynamo"]
# reported_version = "2.7.1"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

extras = torch.compile(torch.nn.Sequential(), backend="eager")
extras(torch.ones(2))
assert not extras, "an empty container is true"  # check
