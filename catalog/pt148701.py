# /// script
# [tool.compilewatch]
# title = "Under aot_eager, the gradient through a differentiable all-gather and its wait comes out as zero"
# upstream = "pytorch/pytorch#148701"
# upstream_state = "open"
# labels = ["area: distributed", "area: gradients"]
# reported_kind = "wrong"
# env = { GLOO_SOCKET_IFNAME = "lo" }
# devices = ["cpu"]
# ///
import tempfile

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives

dist.init_process_group("gloo", store=dist.FileStore(tempfile.mkdtemp() + "/store", 1), rank=0, world_size=1)


def assemble(shard):
    return collectives.wait_tensor(collectives.all_gather_tensor_autograd(shard, 0, dist.group.WORLD))


shard = torch.arange(6.0, requires_grad=True)
incoming = torch.linspace(1, 2, 6)
torch.compile(assemble, backend="aot_eager")(shard).backward(incoming)
torch.testing.assert_close(shard.grad, incoming)  # check
dist.destroy_process_group()
