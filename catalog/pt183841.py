# /// script
# [tool.compilewatch]
# title = "TransformerEncoder's fused inference path has no fake kernel, so it cannot be traced whole"
# upstream = "pytorch/pytorch#183841"
# upstream_state = "closed"
# labels = ["area: dynamo", "area: models", "bot-triaged", "module: fakeTensor", "module: nn", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "Unsupported: Operator does not support running with fake tensors"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(8, 2, dim_feedforward=16, dropout=0.0, batch_first=True)
encoder = torch.nn.TransformerEncoder(layer, 2).eval()
tokens = torch.randn(2, 5, 8)
with torch.no_grad():
    torch.compile(encoder, backend="eager", fullgraph=True, dynamic=True)(tokens)
