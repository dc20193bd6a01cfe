"""The words of the public interface."""

from typing import Literal, get_args

Device = Literal["cpu", "cuda"]
"""Where scripts are run."""
AnyDevice = Literal["cpu", "cuda", "xpu", "mps", "hpu", "npu", "mlu", "mtia"]
"""What a script may be written for, and a bug reported on."""
Verdict = Literal["pass", "fail", "flaky", "skip", "infra"]
Kind = Literal[
    "error", "wrong", "missing_error", "crash", "timeout",
    "recompile", "graph_break", "warning", "slow_compile", "slow_call",
]  # fmt: skip
Layer = Literal["dynamo", "aotautograd", "inductor", "export"]
Way = Literal["compile", "export", "aoti", "compiled_autograd", "inductor", "higher_order"]
"""How a script had its code compiled. `compile` is `torch.compile`, and `inductor` is Inductor by itself."""
Trouble = Literal["blind", "broken", "package", "unsupported", "patch", "sandbox"]
"""Why a run is `infra`, where that is more than a passing mishap."""
Status = Literal["failing", "flaky", "fixed", "never_reproduced", "passing", "unknown"]
"""Worst first. A suite's test is `passing` where a bug would be `never_reproduced`."""
ChangeType = Literal["fixed", "regressed", "changed", "slower", "faster"]
ChangeState = Literal["narrowing", "final", "withdrawn"]
EventType = Literal["found", "narrowed", "final", "withdrawn"]
BisectionStage = Literal["builds", "commits", "done", "cancelled"]
Mark = Literal["fail", "other", "flaky", "pass", "fallback", "skip", "infra"]
"""A verdict as a grid shows it. `other` fails, but not as the bug does; `fallback` passes only in eager."""

DEVICES: tuple[Device, ...] = get_args(Device)
ACCELERATORS: tuple[AnyDevice, ...] = get_args(AnyDevice)[1:]
LAYER_NAMES: dict[Layer, str] = {
    "dynamo": "Dynamo",
    "aotautograd": "AOTAutograd",
    "inductor": "Inductor",
    "export": "export",
}
STATUS_ORDER: tuple[Status, ...] = get_args(Status)
NEVER_FAILED: tuple[Status, ...] = ("never_reproduced", "passing")
MOST_VARIANTS = 200
"""How many variants of a script may be asked for at once."""

# Raise this whenever the same script on the same build could be judged differently.
HARNESS_VERSION = 3
