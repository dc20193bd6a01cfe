# /// script
# [tool.compilewatch]
# title = "An in-place abs on overlapping unfold windows works in eager but is refused by functionalization"
# upstream = "pytorch/pytorch#165409"
# upstream_state = "open"
# labels = ["area: inductor", "has workaround", "module: functionalization", "module: pt2-dispatcher", "oncall: pt2", "triaged"]
# reported_kind = "error"
# reported_error = "RuntimeError: While executing unfold, functionalization encountered a tensor being mutated that has internal overlap. When using torch.compile (or running functionalization directly), this is banned as the behavior is not well defined. Consider cloning the tensor before mutating it, or removing the mutation from your model."
# workaround = "Clone the view before changing it in place."
# devices = ["cpu"]
# ///
import torch


def rectified_windows(samples):
    return (samples * 3).unfold(0, 4, 2).abs_()


samples = torch.linspace(-1, 1, 8)
got = torch.compile(rectified_windows, fullgraph=True)(samples)
torch.testing.assert_close(got, rectified_windows(samples))  # check
