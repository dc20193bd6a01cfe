"""The fixed words of the public interface."""

from typing import Literal

Device = Literal["cpu", "cuda"]
Verdict = Literal["pass", "fail", "flaky", "skip", "infra"]
Kind = Literal["error", "wrong", "missing_error", "crash", "timeout"]
Layer = Literal["dynamo", "aotautograd", "inductor"]
Status = Literal["failing", "fixed", "never_reproduced", "flaky", "unknown"]

# Raise this whenever the same script on the same build could be judged differently.
HARNESS_VERSION = 1
