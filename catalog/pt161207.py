# /// script
# [tool.compilewatch]
# title = "Moving a module to the device that it is already on breaks the graph"
# upstream = "pytorch/pytorch#161207"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: recompiles", "high priority", "module: dynamo", "oncall: pt2"]
# max_graph_breaks = 0
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch

torch.manual_seed(0)
head = torch.nn.Linear(3, 2)


@torch.compile(backend="eager")
def project(features):
    features = features.relu()
    return head.to(features.device)(features)


project(torch.ones(4, 3))
