# /// script
# [tool.compilewatch]
# title = "With dynamic shapes, a valid index from searchsorted over sliced offsets trips the kernel's bounds check"
# upstream = "pytorch/pytorch#186536"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: inductor", "bot-triaged", "module: advanced indexing", "module: crash", "module: dynamic shapes", "module: inductor"]
# devices = ["cuda"]
# reported_kind = "error"
# ///
import torch


def divide_by_length(tokens, offsets):
    positions = torch.arange(tokens.size(0), device=tokens.device)
    owners = torch.searchsorted(offsets[1:], positions, right=True)
    return tokens / (offsets[1:] - offsets[:-1])[owners]


# Three packed sequences. Every position lies before the last offset, so every owner is 0, 1 or 2.
offsets = torch.tensor([0, 3, 8, 10], device="cuda")
tokens = torch.ones(10, device="cuda")
got = torch.compile(divide_by_length, dynamic=True)(tokens, offsets)
torch.testing.assert_close(got, divide_by_length(tokens, offsets))  # check
