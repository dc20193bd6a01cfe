# /// script
# [tool.compilewatch]
# title = "An instance of an ordinary class is taken to be unhashable when it indexes a dict"
# upstream = "pytorch/pytorch#167956"
# upstream_state = "open"
# labels = ["area: dynamo", "area: recompiles", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "Unsupported: Observed exception (Dynamo found no exception handler)"
# devices = ["cpu"]
# ///
import torch


class Sensor:
    pass


probe = Sensor()
readings = {probe: {}}


@torch.compile(backend="eager", fullgraph=True)
def record(sensor, value):
    readings[sensor]["latest"] = value
    return value * 2


record(probe, torch.ones(3))
