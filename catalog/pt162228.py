# /// script
# [tool.compilewatch]
# title = "A flex_attention bias that is computed in the same graph passes no gradient back"
# upstream = "pytorch/pytorch#162228"
# upstream_state = "closed"
# labels = ["area: gradients", "area: higher-order", "module: correctness (silent)", "module: pt2-dispatcher", "oncall: pt2", "pt2: ubn", "triaged"]
# devices = ["cuda"]
# tied_to = "cuda"
# reported_kind = "wrong"
# workaround = "Break the graph between computing the bias and calling flex_attention."
# unverified = true
# ///
import torch
from torch.nn.attention.flex_attention import flex_attention

torch.manual_seed(0)


def attend(tokens, salience):
    batch, position = torch.arange(2, device=tokens.device), torch.arange(16, device=tokens.device)
    batch = batch[:, None, None]
    pairs = salience[batch, position[None, :, None]] + salience[batch, position[None, None, :]]
    heads = tokens.unsqueeze(2).repeat(1, 1, 16, 1)
    # Each head has rows of its own, or the bias would have nothing to choose between.
    heads = heads * torch.linspace(0.1, 0.5, 16, device=tokens.device)[:, None]
    return flex_attention(heads, heads, heads, score_mod=lambda score, b, h, q, kv: score + pairs[b, q, kv])


tokens = torch.randn(2, 16, 64, device="cuda", requires_grad=True)
salience = torch.randn(2, 16, device="cuda", requires_grad=True)
torch.compile(attend)(tokens, salience).sum().backward()
assert salience.grad is not None and salience.grad.norm() > 0  # check
