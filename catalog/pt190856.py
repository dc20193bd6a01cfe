# /// script
# [tool.compilewatch]
# title = "A second forward-mode Jacobian of a matrix's trace times the identity segfaults when run"
# upstream = "pytorch/pytorch#190856"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: gradients", "bot-triaged", "dynamo-functorch", "high priority", "module: crash", "module: decompositions"]
# reported_version = "2.13.0"
# reported_kind = "crash"
# reported_error = "SIGSEGV"
# devices = ["cpu"]
# ///
import torch
from torch.func import jacfwd


def spherical_part(stress):
    return torch.trace(stress) * torch.eye(3)


curvature = jacfwd(jacfwd(spherical_part))
stress = torch.arange(9.0).reshape(3, 3)
got = torch.compile(curvature)(stress)
torch.testing.assert_close(got, curvature(stress))  # check
