# /// script
# [tool.compilewatch]
# title = "An output allocated with empty_strided loses its padded row stride"
# upstream = "pytorch/pytorch#130394"
# upstream_state = "closed"
# labels = ["area: inductor", "high priority", "module: inductor", "oncall: pt2", "triaged"]
# reported_kind = "wrong"
# reported_error = "strides"
# compare_strides = true
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)


def double_keeping_layout(window):
    padded = torch.empty_strided(window.size(), window.stride())
    padded[:] = window + window
    return padded


window = torch.randn(16, 16).as_strided((16, 8), (16, 1))
want = double_keeping_layout(window)  # check
got = torch.compile(double_keeping_layout, backend="inductor")(window)
assert got.stride() == want.stride(), (got.stride(), want.stride())  # check
torch.testing.assert_close(got, want)  # check
