# /// script
# [tool.compilewatch]
# title = "A program that converts to uint32 cannot be saved, as the format has no code for that dtype"
# upstream = "pytorch/pytorch#179433"
# upstream_state = "open"
# labels = ["area: export", "bot-triaged", "oncall: export", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "SerializeError: Failed serializing node"
# devices = ["cpu"]
# ///
import io

import torch


class Unsigned(torch.nn.Module):
    def forward(self, counts):
        return counts.to(torch.uint32)


program = torch.export.export(Unsigned(), (torch.arange(5),))
torch.export.save(program, io.BytesIO())
