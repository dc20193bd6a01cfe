# /// script
# [tool.compilewatch]
# title = "Splitting a graph at DDP's buckets fails once a recompile passes a float from one piece to the next"
# upstream = "pytorch/pytorch#196227"
# upstream_state = "open"
# labels = ["area: distributed", "area: dynamic shapes", "area: inductor", "bot-triaged", "module: aotdispatch", "module: ddp", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AttributeError: 'float' object has no attribute 'meta'"
# env = { GLOO_SOCKET_IFNAME = "lo" }
# devices = ["cpu"]
# ///
import tempfile

import torch
import torch.distributed as dist

dist.init_process_group("gloo", store=dist.FileStore(tempfile.mkdtemp() + "/store", 1), rank=0, world_size=1)


class Stage(torch.nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.rate = rate
        self.layers = torch.nn.ModuleList(torch.nn.Linear(512, 512) for _ in range(2))

    def forward(self, hidden):
        for layer in self.layers:
            branch = layer(hidden)
            if self.rate != 0.0:
                keep = 1.0 - self.rate
                branch = branch * branch.new_empty(len(branch), 1).bernoulli_(keep).div_(keep)
            hidden = hidden + branch
        return hidden


class Tower(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = torch.nn.ModuleList([Stage(0.0), Stage(0.25)])

    def forward(self, hidden):
        for stage in self.stages:
            torch._dynamo.graph_break()
            hidden = stage(hidden)
        return hidden


torch.manual_seed(0)
tower = torch.nn.parallel.DistributedDataParallel(Tower(), bucket_cap_mb=1)
torch.compile(tower)(torch.randn(3, 512))
dist.destroy_process_group()
