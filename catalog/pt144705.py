# /// script
# [tool.compilewatch]
# title = "Autotuning a scaled int8 matmul aborts the process in Triton's compiler"
# upstream = "pytorch/pytorch#144705"
# upstream_state = "closed"
# labels = ["area: inductor", "high priority", "module: inductor", "oncall: pt2", "triaged", "upstream triton"]
# devices = ["cuda"]
# reported_kind = "crash"
# reported_error = "SIGABRT"
# unverified = true
# ///
import torch
from torch._higher_order_ops.out_dtype import out_dtype

torch.manual_seed(0)


def dequantised_product(inputs, weights, row_scales):
    return row_scales * out_dtype(torch.ops.aten.mm.default, torch.int32, inputs, weights)


# The report has 65536 rows.
inputs = torch.randint(-4, 5, (4096, 144), dtype=torch.int8, device="cuda")
weights = torch.randint(-4, 5, (432, 144), dtype=torch.int8, device="cuda").t()
row_scales = torch.rand(4096, 1, device="cuda")
got = torch.compile(dequantised_product, mode="max-autotune-no-cudagraphs")(inputs, weights, row_scales)
torch.testing.assert_close(got, dequantised_product(inputs, weights, row_scales))  # check
