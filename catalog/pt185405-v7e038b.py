# /// script
# [tool.compilewatch]
# title = "Autotuning a batched product with an empty inner dimension divides by zero"
# parent = "pt185405"
# labels = ["area: inductor"]
# reported_version = "2.16.0"
# reported_kind = "error"
# reported_error = "ZeroDivisionError: division by zero"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch


def scores(queries, keys):
    return queries @ keys.transpose(-2, -1)


options = {"max_autotune": True, "max_autotune_gemm_backends": "CPP"}
got = torch.compile(scores, options=options)(torch.ones(2, 3, 4, 0), torch.ones(2, 3, 4, 0))
torch.testing.assert_close(got, torch.zeros(2, 3, 4, 4))  # check
