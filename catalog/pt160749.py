# /// script
# [tool.compilewatch]
# title = "A program that multiplies by a complex Python number cannot be saved"
# upstream = "pytorch/pytorch#160749"
# upstream_state = "open"
# labels = ["area: export"]
# reported_kind = "error"
# reported_error = "SerializeError: Failed serializing node"
# devices = ["cpu"]
# ///
import io

import torch


class Rotate(torch.nn.Module):
    def forward(self, t):
        return t * 2j


torch.export.save(torch.export.export(Rotate(), (torch.ones(3),)), io.BytesIO())
