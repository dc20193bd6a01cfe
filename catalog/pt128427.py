# /// script
# [tool.compilewatch]
# title = "Compiling resets Python's record of warnings, so one that should be shown once is repeated"
# upstream = "pytorch/pytorch#128427"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import warnings

import torch


def legacy(signal):
    warnings.warn("legacy path")
    return signal + 1


@torch.compile(backend="eager")
def chain(signal):
    signal = legacy(signal * 2)
    signal = legacy(signal * 3)
    return legacy(signal * 4)


shown = []
warnings.simplefilter("default")
warnings.showwarning = lambda message, *details: shown.append(str(message))
chain(torch.ones(3, requires_grad=True))
assert shown.count("legacy path") == 1, shown
