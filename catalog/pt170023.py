# /// script
# [tool.compilewatch]
# title = "run_decompositions fails on isin when the element that is sought is a Python number"
# upstream = "pytorch/pytorch#170023"
# upstream_state = "open"
# labels = ["area: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AssertionError at assert_functional_graph"
# devices = ["cpu"]
# ///
import torch


class HasSeven(torch.nn.Module):
    def forward(self, pool):
        return torch.isin(7, pool)


torch.export.export(HasSeven(), (torch.tensor(7),)).run_decompositions()
