# /// script
# [tool.compilewatch]
# title = "An AOTInductor package that subtracts complex tensors builds, but fails when it is called"
# upstream = "pytorch/pytorch#189189"
# upstream_state = "open"
# labels = ["area: export", "area: inductor", "bot-triaged", "has workaround", "module: aotinductor", "module: complex", "oncall: export"]
# reported_kind = "error"
# reported_error = "RuntimeError: Mismatch between ints consumed and num_ints"
# devices = ["cpu"]
# ///
import torch


class Residual(torch.nn.Module):
    def forward(self, measured, predicted):
        return measured - predicted


spectra = (torch.tensor([1 + 2j, 3 - 1j]), torch.tensor([0.5j, 2 + 0j]))
package = torch._inductor.aoti_compile_and_package(torch.export.export(Residual(), spectra))
got = torch._inductor.aoti_load_package(package)(*spectra)
torch.testing.assert_close(got, Residual()(*spectra))  # check
