# /// script
# [tool.compilewatch]
# title = "Inlining a function from a module that is not in sys.modules makes Dynamo try to import it"
# upstream = "pytorch/pytorch#181243"
# upstream_state = "closed"
# labels = ["area: dynamo", "dynamo-triage-dec2025", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "ModuleNotFoundError: No module named 'loaded_plugin'"
# devices = ["cpu"]
# ///
import types

import torch

plugin = types.ModuleType("loaded_plugin")
exec("GAIN = 3\ndef boost(values):\n    return values * GAIN\n", plugin.__dict__)
boost = plugin.boost


@torch.compile(backend="eager")
def run(values):
    return boost(values) + 1


run(torch.ones(2))
