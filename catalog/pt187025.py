# /// script
# [tool.compilewatch]
# title = "The backward of to_local guards on the strides of a sharded DTensor whose sizes are unbacked"
# upstream = "pytorch/pytorch#187025"
# upstream_state = "closed"
# labels = ["area: distributed", "area: dynamic shapes", "area: gradients", "bot-triaged", "module: aotdispatch", "module: dtensor", "module: dynamic shapes", "module: pt2-dispatcher"]
# reported_kind = "error"
# reported_error = "GuardOnDataDependentSymNode: Could not guard on data-dependent expression"
# devices = ["cpu"]
# ///
import torch
import torch.distributed as dist
from torch.distributed.tensor import DeviceMesh, DTensor, Shard
from torch.testing._internal.distributed.fake_pg import FakeStore

dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
mesh = DeviceMesh("cpu", [0, 1])


def local_total(table):
    return (table.to_local() * 3).sum()


table = DTensor.from_local(torch.ones(3, 5), mesh, [Shard(0)], run_check=False).requires_grad_()
torch._dynamo.decorators.mark_unbacked(table, 0)
torch._dynamo.decorators.mark_unbacked(table, 1)
torch.compile(local_total, backend="aot_eager", fullgraph=True)(table).backward()
dist.destroy_process_group()
