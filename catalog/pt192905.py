# /// script
# [tool.compilewatch]
# title = "An outer nested_compile_region is reused although its inner region would take another branch"
# upstream = "pytorch/pytorch#192905"
# upstream_state = "open"
# labels = ["area: dynamo", "area: higher-order", "bot-triaged", "high priority", "module: correctness (silent)", "module: dynamo", "module: higher order operators"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Valve(torch.nn.Module):
    def __init__(self, is_open):
        super().__init__()
        self.is_open = is_open


@torch.compiler.nested_compile_region
def flow(valve, pressure):
    return pressure * 2 if valve.is_open else pressure * 0


@torch.compiler.nested_compile_region
def pipe(valve, pressure):
    return flow(valve, pressure) - 3


valves = [Valve(True), Valve(False)]


def outlets(pressure):
    return [pipe(valve, pressure) for valve in valves]


pressure = torch.arange(1.0, 4.0)
got = torch.compile(outlets, backend="aot_eager", fullgraph=True)(pressure)
torch.testing.assert_close(got, [pressure * 2 - 3, pressure * 0 - 3])  # check
