# /// script
# [tool.compilewatch]
# title = "Functionalizing an in-place update makes a strided input contiguous, so as_strided_copy reads other elements"
# upstream = "pytorch/pytorch#133512"
# upstream_state = "open"
# labels = ["area: inductor"]
# reported_kind = "wrong"
# devices = ["cpu"]
# ///
import torch


def scale_and_sample(column):
    column.mul_(10)
    return torch.as_strided_copy(column, (2,), (3,))


got = torch.compile(scale_and_sample, backend="aot_eager", fullgraph=True)(torch.arange(18)[::3])
torch.testing.assert_close(got, scale_and_sample(torch.arange(18)[::3]))  # check
