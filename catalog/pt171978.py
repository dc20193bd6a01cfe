# /// script
# [tool.compilewatch]
# title = "An LSTM tagger over packed sequences cannot be exported, as a fake tensor is used as the batch size"
# upstream = "pytorch/pytorch#171978"
# upstream_state = "open"
# labels = ["area: export", "area: models", "oncall: export", "oncall: pt2", "PT2-Bug-Bash"]
# reported_kind = "error"
# reported_error = "TypeError: zeros(): argument 'size' failed to unpack the object"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch
from torch.nn.utils import rnn


class Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(12, 4)
        self.reader = torch.nn.LSTM(4, 6, batch_first=True)
        self.head = torch.nn.Linear(6, 3)

    def forward(self, words, counts):
        packed = rnn.pack_padded_sequence(self.embed(words), counts, batch_first=True, enforce_sorted=False)
        states, _ = rnn.pad_packed_sequence(self.reader(packed)[0], batch_first=True)
        return self.head(states)


torch.manual_seed(0)
batch = (torch.randint(12, (2, 4)), torch.tensor([2, 4]))
torch.export.export(Tagger().eval(), batch).module()(*batch)
