# /// script
# [tool.compilewatch]
# title = "A frozen dataclass built while tracing is formatted into an f-string before its fields are set"
# upstream = "pytorch/pytorch#173221"
# upstream_state = "open"
# labels = ["area: dynamo", "dynamo-triage-dec2025", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AttributeError: 'Slot' object has no attribute 'position'"
# devices = ["cpu"]
# ///
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Slot:
    position: int


@torch.compile(backend="eager")
def annotate(values):
    route = (Slot(2), Slot(5))
    return values + 1, f"route {route}"


annotate(torch.zeros(2))
