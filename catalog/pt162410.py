# /// script
# [tool.compilewatch]
# title = "Mirroring rows in place beside a row sum fuses the write with the mirrored read"
# upstream = "pytorch/pytorch#162410"
# upstream_state = "open"
# labels = ["area: inductor", "module: inductor", "oncall: pt2"]
# devices = ["cuda"]
# reported_kind = "wrong"
# unverified = true
# ///
import torch

torch.manual_seed(0)


def mirror_and_shift(rows, steps):
    rows.copy_(torch.flip(rows, [1]))
    return rows + (steps.sum(1, keepdim=True) + steps)


# Long rows spread the read and the write over many thread blocks. Whole numbers keep the sums exact.
rows = torch.randint(100, (20, 2**20), dtype=torch.float32, device="cuda")
steps = torch.randint(-1, 2, (20, 2**20), dtype=torch.float32, device="cuda")
got = torch.compile(mirror_and_shift)(rows.clone(), steps)
torch.testing.assert_close(got, mirror_and_shift(rows.clone(), steps))  # check
