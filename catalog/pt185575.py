# /// script
# [tool.compilewatch]
# title = "Area upsampling with dynamic=True branches on a symbolic window size and fails to lower"
# upstream = "pytorch/pytorch#185575"
# upstream_state = "closed"
# labels = ["area: inductor", "area: dynamic shapes", "bot-triaged", "module: dynamic shapes", "module: inductor", "module: interpolation", "module: pooling"]
# reported_kind = "error"
# reported_error = "TypeError: cannot determine truth value of Relational"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)

enlarge = torch.nn.Upsample(mode="area", scale_factor=2)
photo = torch.randn(1, 3, 15, 19)
got = torch.compile(enlarge, dynamic=True)(photo)
torch.testing.assert_close(got, enlarge(photo))  # check
