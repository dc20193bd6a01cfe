# /// script
# [tool.compilewatch]
# title = "Lowering diagonal calls a deprecated helper of torch's own, and the user gets the warning"
# upstream = "pytorch/pytorch#176658"
# labels = ["area: inductor", "area: recompiles"]
# reported_warning = "`torch._prims_common.check` is deprecated"
# devices = ["cpu"]
# ///
import torch

torch.compile(lambda grid: grid.diagonal() * 2)(torch.arange(9.0).reshape(3, 3))
