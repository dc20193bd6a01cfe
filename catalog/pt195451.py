# /// script
# [tool.compilewatch]
# title = "A slice_scatter result that is also copied into the input comes back sharing the input's memory"
# upstream = "pytorch/pytorch#195451"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: aotdispatch", "module: correctness (silent)", "module: inductor", "module: pt2-dispatcher"]
# reported_kind = "wrong"
# reported_error = "aliasing"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


@torch.compile(fullgraph=True)
def overwrite_head(state, head):
    fresh = torch.slice_scatter(state, head, dim=0, start=0, end=1)
    state.copy_(fresh)
    return fresh


state = torch.tensor([1.0, 2.0])
snapshot = overwrite_head(state, torch.tensor([10.0]))
assert snapshot.tolist() == state.tolist() == [10.0, 2.0], "values differ from eager"  # check
assert snapshot.data_ptr() != state.data_ptr(), "the result shares memory with the input"  # check
