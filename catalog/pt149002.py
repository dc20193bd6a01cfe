# /// script
# [tool.compilewatch]
# title = "nan_asserts checks a float8 input with isinf, which float8 lacks"
# upstream = "pytorch/pytorch#149002"
# upstream_state = "open"
# labels = ["area: inductor"]
# devices = ["cuda"]
# reported_kind = "error"
# reported_error = "RuntimeError: \"isinf\" not implemented for 'Float8_e4m3fn'"
# ///
import torch


def widen(packed):
    return packed.to(torch.float16) + 2


packed = torch.linspace(-2, 2, 10, device="cuda").to(torch.float8_e4m3fn)
got = torch.compile(widen, fullgraph=True, options={"nan_asserts": True})(packed)
torch.testing.assert_close(got, widen(packed))  # check
