# /// script
# [tool.compilewatch]
# title = "The backward of a cumprod over more than 8192 elements fuses a reduction into a split scan, which cannot hold one"
# upstream = "pytorch/pytorch#183250"
# upstream_state = "closed"
# labels = ["area: inductor", "area: gradients", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "NotImplementedError: NYI TritonSplitDimKernel reductions"
# unverified = true
# ///
import torch


def total_retention(decay):
    return decay.cumprod(dim=1).sum()


decay = torch.full((2, 8193), 0.5, device="cuda", requires_grad=True)
(got,) = torch.autograd.grad(torch.compile(total_retention)(decay), decay)
(want,) = torch.autograd.grad(total_retention(decay), decay)  # check
torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)  # check
