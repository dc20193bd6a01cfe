# /// script
# [tool.compilewatch]
# title = "TransformerEncoder rejects a batch that is all padding in eager, but returns numbers once compiled"
# upstream = "pytorch/pytorch#178677"
# upstream_state = "open"
# labels = ["area: dynamo", "area: models", "bot-triaged", "module: correctness (silent)", "module: dynamo", "module: edge cases", "module: nestedtensor"]
# reported_kind = "missing_error"
# reported_error = "RuntimeError: to_padded_tensor: at least one constituent tensor should have non-zero numel"
# devices = ["cpu"]
# ///
import torch

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(8, 2, dim_feedforward=16, dropout=0.0, batch_first=True)
encoder = torch.nn.TransformerEncoder(layer, 2).eval()
tokens = torch.randn(2, 5, 8)
padding = torch.ones(2, 5, dtype=torch.bool)
with torch.no_grad():
    torch.compile(encoder, backend="eager", fullgraph=True)(tokens, src_key_padding_mask=padding)
