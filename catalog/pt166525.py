# /// script
# [tool.compilewatch]
# title = "Inductor cannot lower a while_loop that carries a Python integer"
# upstream = "pytorch/pytorch#166525"
# upstream_state = "open"
# labels = ["area: higher-order", "area: inductor", "module: higher order operators", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AttributeError: 'int' object has no attribute 'meta'"
# devices = ["cpu"]
# ///
import torch


def double_four_times(amount):
    def double(step, amount):
        return step + 1, amount * 2

    return torch.while_loop(lambda step, amount: step < 4, double, (0, amount))[1]


got = torch.compile(double_four_times)(torch.ones(3))
torch.testing.assert_close(got, torch.full((3,), 16.0))  # check
