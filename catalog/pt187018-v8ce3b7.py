# /// script
# [tool.compilewatch]
# title = "sgn promotes uint8 in the generated C++, so a following negation does not wrap"
# parent = "pt187018"
# labels = ["area: inductor"]
# reported_version = "2.16.0"
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


def checksum(octets):
    complement = -octets.sgn()
    return torch.cat((complement, complement)).sum()


octets = torch.tensor([150, 90], dtype=torch.uint8)
got = torch.compile(checksum)(octets)
torch.testing.assert_close(got, checksum(octets))  # check
