# /// script
# [tool.compilewatch]
# title = "all_gather_into_tensor cannot be traced when its output stacks the ranks along a new axis"
# upstream = "pytorch/pytorch#138795"
# upstream_state = "open"
# labels = ["area: distributed", "area: dynamo", "module: vllm", "oncall: distributed", "oncall: pt2", "PT2-Bug-Bash", "pt2d-triage-nov2024"]
# reported_kind = "error"
# reported_error = "RuntimeError: expand: attempting to expand a dimension of length"
# devices = ["cpu"]
# ///
import torch
import torch.distributed as dist
from torch.testing._internal.distributed.fake_pg import FakeStore

dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)


def stack_ranks(rows):
    stacked = rows.new_zeros(2, *rows.shape)
    dist.all_gather_into_tensor(stacked, rows, group=dist.group.WORLD)
    return stacked


torch.compile(stack_ranks, backend="aot_eager", fullgraph=True)(torch.ones(3, 5))
dist.destroy_process_group()
