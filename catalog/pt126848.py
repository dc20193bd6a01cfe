# /// script
# [tool.compilewatch]
# title = "Scaling by a tiny power of two gives zero instead of a subnormal float"
# upstream = "pytorch/pytorch#126848"
# upstream_state = "closed"
# labels = ["area: inductor", "oncall: cpu inductor", "oncall: pt2", "triaged"]
# reported_version = "2.4.0.dev20240521"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def shrink(value):
    return value * 2.0**-124


sample = torch.tensor(0.1875)
want_bits = shrink(sample).view(torch.int32).item()  # check
got = torch.compile(shrink)(sample)
assert got.view(torch.int32).item() == want_bits, "compiled result lost the subnormal"  # check
assert shrink(sample).view(torch.int32).item() == want_bits, "eager changed after compiling"  # check
