# /// script
# [tool.compilewatch]
# title = "An AOTInductor package reads an input with the example's strides, whatever strides it has"
# upstream = "pytorch/pytorch#122784"
# upstream_state = "closed"
# labels = ["area: export", "area: inductor", "module: aotinductor", "oncall: pt2"]
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch


class RowDot(torch.nn.Module):
    def forward(self, t):
        return (t * torch.arange(4.0)).sum(-1)


dense = torch.arange(12.0).reshape(3, 4)
flipped = dense.T.contiguous().T
package = torch._inductor.aoti_compile_and_package(torch.export.export(RowDot(), (dense,)))
built = torch._inductor.aoti_load_package(package)
got = built(flipped)
torch.testing.assert_close(got, RowDot()(flipped))  # check
