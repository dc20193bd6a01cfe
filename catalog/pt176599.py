# /// script
# [tool.compilewatch]
# title = "Assigning to a property of an object built while tracing skips its setter and its getter"
# upstream = "pytorch/pytorch#176599"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "oncall: pt2"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


class Gain:
    def __init__(self):
        self._percent = 100

    @property
    def factor(self):
        return self._percent / 100

    @factor.setter
    def factor(self, wanted):
        self._percent = min(wanted * 100, 300)


def amplify(signal):
    gain = Gain()
    gain.factor = 8
    return signal * gain.factor


signal = torch.ones(3)
got = torch.compile(amplify, backend="eager")(signal)
torch.testing.assert_close(got, amplify(signal))  # check
