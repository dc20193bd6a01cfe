# /// script
# [tool.compilewatch]
# title = "An out-of-range index aborts the process when the kernel's bounds check throws inside an OpenMP region"
# upstream = "pytorch/pytorch#195402"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: crash", "module: inductor", "oncall: cpu inductor", "oncall: pt2"]
# reported_kind = "crash"
# reported_error = "SIGABRT"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch

# The loop is only parallel with more than one thread.
torch.set_num_threads(2)


def pick(volumes, which):
    return (volumes * 2.0)[which]


volumes = torch.ones(2, 16, 64, 64)
which = torch.tensor([[5]])
try:
    torch.compile(pick)(volumes, which)
except (IndexError, RuntimeError):
    pass
else:  # check
    raise SystemExit(1)  # check
