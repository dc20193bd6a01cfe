# /// script
# [tool.compilewatch]
# title = "An rms_norm eps derived from a changing float argument stays frozen at an earlier call's value"
# upstream = "pytorch/pytorch#197889"
# labels = ["area: inductor"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F

torch.manual_seed(0)


def scaled_norm(features, gain):
    return F.rms_norm(features * gain, (4,), eps=gain + 1e-3)


features = torch.randn(4, 4)
fast = torch.compile(scaled_norm)
# The report has the second value sticking, so at least three distinct values are needed.
for gain in (0.5, 0.25, 2.5, 4.0):
    got = fast(features, gain)
    torch.testing.assert_close(got, scaled_norm(features, gain), rtol=1e-4, atol=1e-4)  # check
