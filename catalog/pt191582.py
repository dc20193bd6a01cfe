# /// script
# [tool.compilewatch]
# title = "A while_loop whose body also captures its initial carry is refused as aliasing in the condition"
# upstream = "pytorch/pytorch#191582"
# upstream_state = "open"
# labels = ["area: higher-order", "bot-triaged", "module: higher order operators", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: cond_fn might be aliasing the input or the output"
# devices = ["cpu"]
# ///
import torch
from torch._higher_order_ops.while_loop import while_loop


def fourth_power(base):
    def multiply(step, product):
        return step + 1, product * base

    return while_loop(lambda step, product: step < 3, multiply, (torch.tensor(0), base))[1]


base = torch.tensor([1.0, 2.0, 3.0])
got = torch.compile(fourth_power, backend="aot_eager")(base)
torch.testing.assert_close(got, base**4)  # check
