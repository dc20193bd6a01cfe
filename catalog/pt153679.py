# /// script
# [tool.compilewatch]
# title = "Two chained scans give wrong parameter gradients under Inductor"
# upstream = "pytorch/pytorch#153679"
# upstream_state = "open"
# labels = ["area: gradients", "area: higher-order", "area: inductor", "oncall: pt2"]
# reported_version = "2.13.0"
# reported_kind = "wrong"
# reported_error = "gradient"
# devices = ["cpu"]
# ///
import torch
from torch._higher_order_ops.scan import scan


def stage(inputs, gain, leak, phase):
    def step(state, item):
        state = state + 0.3 * (gain * torch.cos(item + phase) - leak * state * torch.sin(state))
        return state, state.clone()

    return scan(step, torch.zeros_like(inputs[0]), inputs)[1]


def two_stages(inputs, first, second):
    return stage(stage(inputs, *first), *second).square().sum()


torch.manual_seed(0)
inputs = torch.randn(4, 2, 3)
knobs = [torch.rand(3, requires_grad=True) for _ in range(6)]
torch.compile(two_stages, fullgraph=True)(inputs, knobs[:3], knobs[3:]).backward()
want = torch.autograd.grad(two_stages(inputs, knobs[:3], knobs[3:]), knobs)  # check
torch.testing.assert_close([knob.grad for knob in knobs], list(want), rtol=1e-4, atol=1e-4)  # check
