# /// script
# [tool.compilewatch]
# title = "abs promotes uint8 to int in the generated C++, so a following negation no longer wraps"
# upstream = "pytorch/pytorch#187018"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: inductor", "module: unsigned int", "oncall: cpu inductor"]
# reported_version = "2.13.0.dev20260609"
# reported_kind = "wrong"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


def checksum(octets):
    complement = octets.abs().neg()
    return torch.cat((complement, complement)).sum()


octets = torch.tensor([150, 90], dtype=torch.uint8)
got = torch.compile(checksum)(octets)
torch.testing.assert_close(got, checksum(octets))  # check
