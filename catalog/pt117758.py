# /// script
# [tool.compilewatch]
# title = "A forward hook registered after the first compiled call never runs"
# upstream = "pytorch/pytorch#117758"
# upstream_state = "closed"
# labels = ["area: dynamo", "dynamo-must-fix", "module: dynamo", "module: guards", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh())
net = torch.compile(layers, backend="aot_eager")
t = torch.ones(1, 2)
net(t)
taps = {}
layers[0].register_forward_hook(lambda layer, args, out: taps.update(first=out.sum()))
net(t)
assert len(taps) == 1, "the hook did not run"  # check
