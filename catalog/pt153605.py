# /// script
# [tool.compilewatch]
# title = "A missing module attribute escapes the surrounding try/except while Dynamo traces it"
# upstream = "pytorch/pytorch#153605"
# upstream_state = "closed"
# labels = ["area: dynamo", "module: dynamo", "oncall: pt2", "triaged"]
# reported_kind = "error"
# reported_error = "AttributeError: module 'torch.nn.functional' has no attribute"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F


class OptionalFeature(torch.nn.Module):
    def forward(self, signal):
        try:
            return F.not_a_real_function
        except Exception:
            return signal


torch.manual_seed(0)
layer = OptionalFeature()
signal = torch.randn(1)
with torch.no_grad():
    got = torch.compile(layer, backend="aot_eager")(signal)
torch.testing.assert_close(got, layer(signal))  # check
