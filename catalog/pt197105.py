# /// script
# [tool.compilewatch]
# title = "lerp between boolean tensors with a 0-d weight subtracts them before promoting, and fails to compile"
# upstream = "pytorch/pytorch#197105"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: inductor", "module: type promotion", "oncall: pt2", "triaged"]
# reported_version = "2.14.0"
# reported_kind = "error"
# reported_error = "NotImplementedError: Subtraction, the `-` operator, with two bool tensors is not supported"
# devices = ["cpu"]
# ///
import torch


def crossfade(before, after, progress):
    return before.lerp(after, progress)


before = torch.tensor([True, False, True, False])
after = torch.tensor([True, True, False, False])
progress = torch.tensor(0.25)
got = torch.compile(crossfade)(before, after, progress)
torch.testing.assert_close(got, crossfade(before, after, progress))  # check
