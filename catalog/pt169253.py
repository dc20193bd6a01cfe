# /// script
# [tool.compilewatch]
# title = "Appending to a list that is an attribute of a module's class is lost"
# upstream = "pytorch/pytorch#169253"
# upstream_state = "open"
# labels = ["area: dynamo", "dynamo-side-effects", "dynamo-triage-dec2025", "high priority", "module: correctness (silent)", "module: dynamo"]
# reported_version = "2.9.0"
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Recorder(torch.nn.Module):
    history = []

    def forward(self, signal):
        doubled = signal * 2
        Recorder.history.append(doubled)
        return doubled


torch.compile(Recorder().forward, backend="eager")(torch.arange(3.0))
assert len(Recorder.history) == 1, f"{len(Recorder.history)} entries instead of 1"  # check
