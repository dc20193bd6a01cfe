# /// script
# [tool.compilewatch]
# title = "matrix_exp on a grouped convolution's output hits an incompatible-view error only when compiled"
# upstream = "pytorch/pytorch#188222"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: aotdispatch", "module: functionalization", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: view size is not compatible ... use .reshape()"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)
mixer = torch.nn.Conv2d(8, 18, kernel_size=1, groups=2, bias=False).eval()


def exponentiate_maps(maps):
    stretched = torch.maximum(maps, maps).sinh()
    return torch.matrix_exp(mixer(stretched))


maps = torch.rand(3, 8, 8, 8)
with torch.no_grad():
    want = exponentiate_maps(maps)  # check
    got = torch.compile(exponentiate_maps)(maps)
    torch.testing.assert_close(got, want, rtol=1e-3, atol=1e-2)  # check
