# /// script
# [tool.compilewatch]
# title = "Non-strict export swallows an exception that is raised inside an autocast block"
# upstream = "pytorch/pytorch#153202"
# upstream_state = "closed"
# labels = ["area: export", "module: amp (automated mixed precision)", "oncall: export", "oncall: pt2"]
# reported_kind = "missing_error"
# reported_error = "ValueError"
# devices = ["cpu"]
# ///
import torch


class Picky(torch.nn.Module):
    def forward(self, picture):
        with torch.autocast("cpu"):
            if picture.dim() != 3:
                raise ValueError("a picture has three axes")
        return picture + 1


torch.export.export(Picky(), (torch.ones(2, 2),), strict=False)
