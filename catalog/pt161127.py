# /// script
# [tool.compilewatch]
# title = "_scaled_mm with a scale for each block of 128 is rejected when compiled, though eager accepts it"
# upstream = "pytorch/pytorch#161127"
# upstream_state = "open"
# labels = ["area: inductor"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_version = "2.9.0.dev20250820"
# reported_kind = "error"
# reported_error = "RuntimeError: Invalid scaling configuration. For tensorwise scaling, both scales should be scalar."
# unverified = true
# ///
import torch

torch.manual_seed(0)


def project(inputs, weights, input_scales, weight_scales):
    return torch._scaled_mm(inputs, weights.t(), input_scales, weight_scales, out_dtype=torch.bfloat16)


inputs = torch.randint(-1, 2, (256, 512), device="cuda").float().to(torch.float8_e4m3fn)
weights = torch.randint(-1, 2, (512, 512), device="cuda").float().to(torch.float8_e4m3fn)
# One scale for each 1 by 128 inputs, and for each 128 by 128 weights. Eager needs CUDA 12.9 for these.
scales = torch.full((4, 256), 0.5, device="cuda").t(), torch.full((4, 4), 0.25, device="cuda").t()
got = torch.compile(project)(inputs, weights, *scales)
torch.testing.assert_close(got, project(inputs, weights, *scales))  # check
