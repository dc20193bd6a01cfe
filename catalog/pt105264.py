# /// script
# [tool.compilewatch]
# title = "A uint8 sum does not wrap around when it is widened straight afterwards"
# upstream = "pytorch/pytorch#105264"
# upstream_state = "closed"
# labels = ["area: inductor", "oncall: cpu inductor", "oncall: pt2", "triaged"]
# reported_version = "2.1.0.dev20230714"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def twice_widened(byte):
    total = byte + byte
    return total.to(torch.int16)


byte = torch.tensor(128, dtype=torch.uint8)
want = twice_widened(byte)  # check
got = torch.compile(twice_widened)(byte)
assert torch.equal(got, want), (got, want)  # check
