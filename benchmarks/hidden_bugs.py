"""Ten catalog bugs, each reworded and hidden inside a small model."""

_MODEL = """import torch
import torch.nn.functional as F
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm, self.head = nn.Linear(6, 12), nn.LayerNorm(12), nn.Linear(12, 3)
        self.conv = nn.Conv2d(4, 6, 1, groups=2, bias=False)

    def forward(self, x):
        h = self.norm(F.gelu(self.embed(x)))
        return self.head(h).softmax(-1), {hidden}

torch.manual_seed(0)
with torch.set_grad_enabled({trains}):
    scores, extra = torch.compile(Net(){options})(torch.randn(4, 6))
if {trains}:
    extra.square().sum().backward()
"""
HIDDEN = {
    "pt191499": "torch.amin((h.flatten()[:20].abs() * 9 + 70).to(torch.uint8))",
    "pt189518": "torch.ones(2, 7, dtype=torch.bool).cumsum(1, dtype=torch.float16)",
    "pt197089": "torch.std(h * 1e30)",
    "pt197091": "torch.ldexp(h.half(), x[:, :1].round())",
    "pt197105": "torch.lerp(h > 0, h < 1, x.mean())",
    "pt197106": "torch.prod(h + 9, dtype=torch.bool)",
    "pt197108": "torch.var_mean(h[:0].flatten())",
    "pt198134": "torch.acosh((h.double().abs() + 1) * 1e200)",
    "pt198119": "F.avg_pool1d(h[None], 3, 2, ceil_mode=True)",
    "pt188222": "torch.matrix_exp(self.conv("
    "torch.maximum(y := h.view(1, 4, 2, 6).repeat(3, 1, 3, 1), y).sin()))",
}


def model(hidden: str, options: str = "") -> str:
    """Write the model around an expression. `options` are further arguments of `torch.compile`."""
    return _MODEL.format(hidden=hidden, trains="pool" in hidden, options=options and f", {options}")
