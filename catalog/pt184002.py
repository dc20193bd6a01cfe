# /// script
# [tool.compilewatch]
# title = "Returning a DTensor together with a slice of it fails, as the slice is rebuilt with as_strided"
# upstream = "pytorch/pytorch#184002"
# upstream_state = "open"
# labels = ["area: distributed", "area: gradients", "bot-triaged", "has workaround", "module: aotdispatch", "module: dtensor", "module: pt2-dispatcher"]
# reported_kind = "error"
# reported_error = "RuntimeError: as_strided not supported with DTensor"
# env = { GLOO_SOCKET_IFNAME = "lo" }
# devices = ["cpu"]
# ///
import tempfile

import torch
import torch.distributed as dist
from torch.distributed.tensor import DeviceMesh, DTensor, Replicate

dist.init_process_group("gloo", store=dist.FileStore(tempfile.mkdtemp() + "/store", 1), rank=0, world_size=1)
mesh = DeviceMesh("cpu", [0])


def with_preview(table):
    doubled = table * 2
    return doubled, doubled[:, :2]


table = DTensor.from_local(torch.arange(15.0).view(3, 5), mesh, [Replicate()]).requires_grad_()
torch.compile(with_preview, backend="aot_eager")(table)
dist.destroy_process_group()
