# /// script
# [tool.compilewatch]
# title = "The fast path of MultiheadAttention has no fake kernel, so strict export with a dynamic batch fails"
# upstream = "pytorch/pytorch#156681"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: dynamo", "area: export"]
# reported_kind = "error"
# reported_error = "Unsupported: Operator does not support running with fake tensors"
# devices = ["cpu"]
# ///
import torch


class Context(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = torch.nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, words):
        return self.heads(words, words, words)[0]


torch.manual_seed(0)
shapes = ({0: torch.export.Dim("sentences", max=16)},)
with torch.inference_mode():
    torch.export.export(Context().eval(), (torch.randn(3, 5, 8),), dynamic_shapes=shapes, strict=True)
