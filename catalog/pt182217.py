# /// script
# [tool.compilewatch]
# title = "Normalising a jagged tensor built inside the function leaves a symbol for which no guard can be written"
# upstream = "pytorch/pytorch#182217"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: dynamo", "bot-triaged", "has workaround", "module: crash", "module: dynamic shapes", "module: guards"]
# reported_kind = "error"
# reported_error = "IndexError: list index out of range"
# devices = ["cpu"]
# ///
import torch
import torch.nn.functional as F


def normalise_sentences(words, starts):
    sentences = torch.nested.nested_tensor_from_jagged(words, starts)
    return F.layer_norm(sentences, (4,)).values().sum()


torch.manual_seed(0)
words = torch.randn(7, 4, requires_grad=True)
starts = torch.tensor([0, 2, 7])
got = torch.compile(normalise_sentences, backend="aot_eager")(words, starts)
torch.testing.assert_close(got, normalise_sentences(words, starts))  # check
