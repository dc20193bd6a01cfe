# /// script
# [tool.compilewatch]
# title = "bucketize fused into a Triton matmul template refers to a block size that the template lacks"
# upstream = "pytorch/pytorch#148764"
# upstream_state = "closed"
# labels = ["area: inductor", "module: inductor", "oncall: pt2", "triaged"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_kind = "error"
# reported_error = "CompilationError: NameError('XBLOCK is not defined')"
# unverified = true
# ///
import torch

torch.manual_seed(0)


def graded_scores(queries, keys, grades):
    return torch.bucketize(queries @ keys, grades)


options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON"}
# Small whole numbers keep the scores exact, so that rounding moves none across a boundary.
queries = torch.randint(-3, 4, (64, 64), dtype=torch.float32, device="cuda")
keys = torch.randint(-3, 4, (64, 64), dtype=torch.float32, device="cuda")
grades = torch.arange(-80, 80, 8, device="cuda")
got = torch.compile(graded_scores, options=options)(queries, keys, grades)
torch.testing.assert_close(got, graded_scores(queries, keys, grades))  # check
