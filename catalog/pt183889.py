# /// script
# [tool.compilewatch]
# title = "A tensor passed as the alpha of add leaves an unbacked symbol that nothing binds"
# upstream = "pytorch/pytorch#183889"
# upstream_state = "closed"
# labels = ["area: dynamic shapes", "area: dynamo", "bot-triaged", "module: dynamic shapes", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "PendingUnbackedSymbolNotFound: Pending unbacked symbols"
# devices = ["cpu"]
# ///
import torch
import torch._dynamo

torch._dynamo.config.capture_scalar_outputs = True


def blend(base, overlay, strength):
    return base.add(overlay, alpha=strength * 2)


args = torch.zeros(2, 4), torch.ones(2, 4), torch.tensor(1.5)
got = torch.compile(blend, backend="eager", fullgraph=True, dynamic=True)(*args)
torch.testing.assert_close(got, blend(*args))  # check
