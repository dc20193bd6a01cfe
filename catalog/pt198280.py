# /// script
# [tool.compilewatch]
# title = "Transposing a batch of matrices in place fuses the write with the transposed read, and the two race"
# upstream = "pytorch/pytorch#198280"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "high priority", "module: correctness (silent)", "module: inductor", "module: regression"]
# devices = ["cuda"]
# reported_version = "2.14.0"
# reported_kind = "wrong"
# workaround = "Set torch._inductor.config.loop_ordering_after_fusion = False."
# ///
import torch

torch.manual_seed(0)


def flip_in_place(matrices):
    matrices.copy_(matrices.transpose(1, 2) * 1.0)
    return matrices


# The race needs many thread blocks: the report shows it on every call at this size, and not on a small batch.
matrices = torch.rand(80000, 5, 5, device="cuda")
fast = torch.compile(flip_in_place)
for _ in range(3):
    got = fast(matrices.clone())
    torch.testing.assert_close(got, matrices.transpose(1, 2))  # check
