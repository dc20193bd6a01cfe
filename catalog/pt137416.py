# /// script
# [tool.compilewatch]
# title = "Writing one row through a view of a large cache copies the whole cache twice"
# upstream = "pytorch/pytorch#137416"
# upstream_state = "closed"
# labels = ["area: inductor", "area: resources", "internal ramp-up task", "module: inductor", "oncall: pt2"]
# max_slowdown = 30
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


def remember(cache, slot, entry):
    cache.view(len(cache), -1)[slot] = entry


cache = torch.zeros(8192, 8, 32)
torch.compile(remember)(cache, torch.tensor([5]), torch.ones(256))
