# /// script
# [tool.compilewatch]
# title = "Feeding a reduce-overhead function its own output fails, as when one compiled block is applied twice"
# upstream = "pytorch/pytorch#152887"
# upstream_state = "open"
# labels = ["area: inductor", "module: cuda graphs", "module: inductor", "oncall: pt2", "triage review"]
# devices = ["cuda"]
# reported_kind = "error"
# ///
import torch


@torch.compile(mode="reduce-overhead")
def block(hidden):
    return hidden * 2


got = block(block(torch.ones(4, device="cuda")))
torch.testing.assert_close(got, torch.full((4,), 4.0, device="cuda"))  # check
