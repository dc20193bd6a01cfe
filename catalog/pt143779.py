# /// script
# [tool.compilewatch]
# title = "Replication padding of a bool tensor is rejected in eager but runs when compiled"
# upstream = "pytorch/pytorch#143779"
# upstream_state = "closed"
# labels = ["area: inductor", "module: inductor", "oncall: pt2", "triaged"]
# reported_kind = "missing_error"
# reported_error = "RuntimeError: \"replication_pad2d\" not implemented for 'Bool'"
# devices = ["cpu"]
# ///
import torch


class PaddedSigns(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.border = torch.nn.ReplicationPad2d(1)

    def forward(self, grid):
        return self.border(grid.signbit())


def main():
    torch.manual_seed(0)
    grid = torch.randn(1, 1, 1, 1)
    fast = torch.compile(PaddedSigns())
    with torch.no_grad():
        try:
            fast(grid)
        except RuntimeError:
            pass
        else:
            raise SystemExit(1)  # check


main()
