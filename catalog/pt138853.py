# /// script
# [tool.compilewatch]
# title = "int() of a scaled dynamic size is silently fixed, so an AOTInductor package returns the example's shape"
# upstream = "pytorch/pytorch#138853"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: export", "area: inductor", "oncall: export", "oncall: pt2"]
# reported_kind = "wrong"
# reported_error = "shape"
# devices = ["cpu"]
# ///
import torch


class Halve(torch.nn.Module):
    def forward(self, wave):
        return torch.nn.functional.interpolate(wave, size=int(wave.shape[-1] / 2))


shapes = ({2: torch.export.Dim.DYNAMIC},)
program = torch.export.export(Halve(), (torch.ones(1, 1, 8),), dynamic_shapes=shapes, strict=False)
built = torch._inductor.aoti_load_package(torch._inductor.aoti_compile_and_package(program))
longer = torch.arange(12.0).reshape(1, 1, 12)
got = built(longer)
torch.testing.assert_close(got, Halve()(longer))  # check
