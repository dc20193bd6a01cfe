# /// script
# [tool.compilewatch]
# title = "Cropping two axes by bounds read from a tensor leaves an unbacked symbol that nothing binds"
# upstream = "pytorch/pytorch#185185"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: dynamo", "module: dynamic shapes", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "PendingUnbackedSymbolNotFound: Pending unbacked symbols"
# devices = ["cpu"]
# ///
import torch
import torch._dynamo

torch._dynamo.config.capture_scalar_outputs = True


def crop(picture, box):
    top, bottom, left, right = box[0].item(), box[1].item(), box[2].item(), box[3].item()
    return picture[:, :, top:bottom, left:right].clone()


picture = torch.arange(60.0).reshape(1, 2, 5, 6)
got = torch.compile(crop, backend="eager", fullgraph=True)(picture, torch.tensor([1, 4, 2, 5]))
torch.testing.assert_close(got, picture[:, :, 1:4, 2:5])  # check
