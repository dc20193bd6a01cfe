# /// script
# [tool.compilewatch]
# title = "ldexp of a half mantissa and a float32 exponent stays half where eager promotes to float32"
# upstream = "pytorch/pytorch#197091"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "oncall: pt2", "release triage"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def assemble(mantissa, exponent):
    return mantissa.ldexp(exponent)


mantissa = torch.tensor([0.5, 0.75, -1.0], dtype=torch.float16)
exponent = torch.tensor([1.0, 3.0, -2.0])
got = torch.compile(assemble)(mantissa, exponent)
torch.testing.assert_close(got, assemble(mantissa, exponent))  # check
