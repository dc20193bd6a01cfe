# /// script
# [tool.compilewatch]
# title = "TransformerEncoder with a padding mask cannot be traced whole, as its check of the mask returns a bool"
# upstream = "pytorch/pytorch#163640"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: models", "module: error checking", "module: nn", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "Unsupported: torch.* op returned non-Tensor"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(8, 2, dim_feedforward=16, dropout=0.0, batch_first=True)
encoder = torch.nn.TransformerEncoder(layer, 2).eval()
tokens = torch.randn(2, 5, 8)
padding = torch.tensor([[False, True, False, False, True], [False, False, True, False, False]])
with torch.no_grad():
    torch.compile(encoder, backend="eager", fullgraph=True)(tokens, src_key_padding_mask=padding)
