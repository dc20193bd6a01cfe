# /// script
# [tool.compilewatch]
# title = "Dividing by one returns the input itself, so writing to the result changes the input"
# parent = "pt197860"
# labels = ["area: inductor"]
# reported_version = "2.16.0"
# reported_kind = "wrong"
# reported_error = "aliasing"
# devices = ["cpu"]
# ///
import torch

levels = torch.zeros(3)
scaled = torch.compile(lambda t: t / 1)(levels)
scaled += 5
assert not levels.any(), levels  # check
