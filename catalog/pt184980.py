# /// script
# [tool.compilewatch]
# title = "Backward rejects a plain gradient when the compiled forward returned a view of a pending collective"
# upstream = "pytorch/pytorch#184980"
# upstream_state = "closed"
# labels = ["area: distributed", "area: gradients", "bot-triaged", "has workaround", "module: aotdispatch", "module: dtensor", "module: pt2-dispatcher"]
# reported_kind = "error"
# reported_error = "RuntimeError: During the backward, we encountered a tensor subclass"
# env = { GLOO_SOCKET_IFNAME = "lo" }
# devices = ["cpu"]
# ///
import tempfile

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives

dist.init_process_group("gloo", store=dist.FileStore(tempfile.mkdtemp() + "/store", 1), rank=0, world_size=1)


def as_rows(gathered):
    return gathered.view(2, 3), gathered.sin()


shard = torch.arange(6.0, requires_grad=True)
pending = collectives.all_gather_tensor_autograd(shard, 0, dist.group.WORLD)
rows, waves = torch.compile(as_rows, backend="aot_eager")(pending)
(rows.sum() + waves.sum()).backward()
dist.destroy_process_group()
