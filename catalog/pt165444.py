# /// script
# [tool.compilewatch]
# title = "An AOTInductor package treats a buffer of one element as a constant, and forgets its updates"
# upstream = "pytorch/pytorch#165444"
# upstream_state = "closed"
# labels = ["area: export", "area: inductor"]
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# ///
import torch


class Odometer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(1))

    def forward(self, rate):
        self.total = self.total + 1
        return self.total * rate


rate = torch.tensor([10.0])
package = torch._inductor.aoti_compile_and_package(
    torch.export.export(Odometer(), (rate,)), inductor_configs={"always_keep_tensor_constants": True}
)
odometer = torch._inductor.aoti_load_package(package)
readings = [odometer(rate).item() for _ in range(3)]
assert readings == [20, 30, 40], readings  # check
