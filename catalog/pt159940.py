# /// script
# [tool.compilewatch]
# title = "The persistent TMA template for _scaled_mm gives wrong products for small float8 matrices"
# upstream = "pytorch/pytorch#159940"
# upstream_state = "closed"
# labels = ["area: inductor", "matrix multiplication", "module: floatx (formerly float8)", "module: inductor", "oncall: pt2", "pt2: ubn"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_kind = "wrong"
# unverified = true
# ///
import torch

torch.manual_seed(0)


def project(inputs, weights, scales):
    return torch._scaled_mm(inputs, weights.t(), *scales, out_dtype=torch.float32, use_fast_accum=True)


options = {
    "max_autotune": True,
    "triton.enable_persistent_tma_matmul": True,
    # The result is right whenever ATen's kernel wins the timing, so only the template may take part.
    "test_configs.autotune_choice_name_regex": "tma",
}
# The report is from an H100. Small whole numbers keep the products exact.
inputs = torch.randint(-3, 4, (16, 32), device="cuda").float().to(torch.float8_e4m3fn)
weights = torch.randint(-3, 4, (32, 32), device="cuda").float().to(torch.float8_e4m3fn)
scales = torch.tensor(0.5, device="cuda"), torch.tensor(0.25, device="cuda")
got = torch.compile(project, options=options)(inputs, weights, scales)
torch.testing.assert_close(got, project(inputs, weights, scales))  # check
