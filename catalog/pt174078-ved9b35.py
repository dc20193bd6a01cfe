# /// script
# [tool.compilewatch]
# title = "Under fallback_random, dropout of a complex tensor draws another mask than eager"
# parent = "pt174078"
# labels = ["area: inductor", "area: random"]
# reported_version = "2.16.0"
# reported_kind = "wrong"
# reported_error = "value"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch
import torch._inductor.config

torch._inductor.config.fallback_random = True


def thin(spectrum):
    return torch.nn.functional.dropout(spectrum.transpose(0, 1).contiguous(), p=0.4)


spectrum = torch.ones(4, 6, dtype=torch.complex64)
torch.manual_seed(0)
got = torch.compile(thin)(spectrum)
torch.manual_seed(0)
torch.testing.assert_close(got, thin(spectrum))  # check
