# /// script
# [tool.compilewatch]
# title = "run_decompositions fails on a cond whose branch builds a tensor from a literal"
# upstream = "pytorch/pytorch#180354"
# upstream_state = "open"
# labels = ["area: export", "area: higher-order", "bot-triaged", "oncall: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: Attempting to use FunctionalTensor on its own"
# devices = ["cpu"]
# ///
import torch


class Nudge(torch.nn.Module):
    def forward(self, level):
        return torch.cond(level.sum() > 0, lambda t: t + torch.tensor(2.0), lambda t: t - 1, (level,))


torch.export.export(Nudge(), (torch.ones(3),)).run_decompositions()
