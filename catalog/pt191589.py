# /// script
# [tool.compilewatch]
# title = "Growing an intermediate with resize_ fails the memory pool check of CUDA graphs"
# upstream = "pytorch/pytorch#191589"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: cuda graphs", "module: inductor", "oncall: pt2"]
# devices = ["cuda"]
# reported_version = "2.14.0.dev20260729"
# reported_kind = "error"
# workaround = "Use the default mode, or mode=\"max-autotune-no-cudagraphs\"."
# ///
import torch

torch.manual_seed(0)


def pad_with_zeros(scores):
    first = scores[0].clone()
    # This breaks the graph, and gives an output of the first graph new memory.
    scores.resize_(5)
    scores.zero_()
    scores[0] = first
    return scores


def energy(matrix, vector):
    return pad_with_zeros(torch.mv(matrix, vector)).square()


matrix, vector = torch.randn(1, 32, device="cuda"), torch.randn(32, device="cuda")
got = torch.compile(energy, mode="reduce-overhead")(matrix, vector)
torch.testing.assert_close(got, energy(matrix, vector), rtol=1e-4, atol=1e-4)  # check
