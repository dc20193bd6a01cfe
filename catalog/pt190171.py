# /// script
# [tool.compilewatch]
# title = "Inspecting the bound method behind a compiled wrapper looks for a __dict__ that methods do not own"
# upstream = "pytorch/pytorch#190171"
# upstream_state = "closed"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "module: regression", "oncall: pt2"]
# reported_version = "2.13"
# reported_kind = "error"
# reported_error = "AttributeError: 'method' object has no attribute '__dict__'"
# devices = ["cpu"]
# ///
import inspect

import torch


class Scorer:
    def score(self, values, weight=1):
        return values * weight


fast_score = torch.compile(Scorer().score, backend="eager")


@torch.compile(backend="eager")
def count_parameters(total):
    method = fast_score.__wrapped__ if hasattr(fast_score, "__wrapped__") else fast_score
    return total + len(inspect.getfullargspec(method).args)


count_parameters(torch.zeros(2))
