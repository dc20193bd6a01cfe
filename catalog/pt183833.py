# /// script
# [tool.compilewatch]
# title = "flex_attention's backward guards on the size of half of an unbacked batch"
# upstream = "pytorch/pytorch#183833"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: gradients", "area: higher-order", "bot-triaged", "module: dynamic shapes", "module: flex attention", "module: higher order operators", "module: inductor"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_version = "2.13.0.dev20260518"
# reported_kind = "error"
# reported_error = "GuardOnDataDependentSymNode: Could not guard on data-dependent expression"
# ///
import torch
from torch._dynamo.decorators import mark_unbacked
from torch.nn.attention.flex_attention import flex_attention

torch.manual_seed(0)


def attend_in_halves(batch):
    cut = batch.shape[0] // 2
    return sum(flex_attention(half, half, half).sum() for half in (batch[:cut], batch[cut:]))


batch = torch.randn(4, 2, 128, 64, device="cuda", requires_grad=True)
mark_unbacked(batch, 0, hint_override=4)
torch.compile(attend_in_halves, dynamic=True, fullgraph=True)(batch).backward()
