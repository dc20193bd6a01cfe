# /// script
# [tool.compilewatch]
# title = "The Cholesky factorisation of an indefinite matrix loses its error check and returns a meaningless factor"
# upstream = "pytorch/pytorch#182965"
# upstream_state = "closed"
# labels = ["area: inductor", "bot-triaged", "module: correctness (silent)", "module: error checking", "module: inductor", "module: linear algebra"]
# reported_version = "2.13.0.dev20260514"
# reported_kind = "missing_error"
# reported_error = "_LinAlgError: linalg.cholesky: The factorization could not be completed because the input is not positive-definite (the leading minor of order 2 is not positive-definite)."
# devices = ["cpu"]
# ///
import torch


@torch.compile(fullgraph=True)
def factorise(covariance):
    return torch.linalg.cholesky(covariance)


try:
    factorise(torch.tensor([[4.0, 6.0], [6.0, 1.0]]))
except RuntimeError:
    pass
else:
    raise SystemExit(1)  # check
