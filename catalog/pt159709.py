# /// script
# [tool.compilewatch]
# title = "Multiplying 3-D DTensors that need gradients leaves a symbolic stride untracked under dynamic shapes"
# upstream = "pytorch/pytorch#159709"
# upstream_state = "closed"
# labels = ["area: distributed", "area: dynamic shapes", "area: gradients", "module: dtensor", "module: dynamo"]
# reported_version = "2.9.0"
# reported_kind = "error"
# reported_error = "RuntimeError at get_proxy_slot"
# devices = ["cpu"]
# ///
import torch
import torch.distributed as dist
from torch.distributed.tensor import DeviceMesh, DTensor, Replicate
from torch.testing._internal.distributed.fake_pg import FakeStore

dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
mesh = DeviceMesh("cpu", [0, 1])


def replicated(fill):
    return DTensor.from_local(
        torch.full((3, 7, 3), fill, requires_grad=True), mesh, [Replicate()], run_check=False
    )


def gate(signal, opening):
    return signal * opening


torch.compile(gate, backend="aot_eager", dynamic=True, fullgraph=True)(replicated(2.0), replicated(0.5))
dist.destroy_process_group()
