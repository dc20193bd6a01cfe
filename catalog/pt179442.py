# /// script
# [tool.compilewatch]
# title = "Reflection padding drops the channels_last layout that eager keeps"
# upstream = "pytorch/pytorch#179442"
# upstream_state = "open"
# labels = ["area: inductor", "bot-triaged", "module: memory format", "module: padding", "module: pt2-dispatcher", "oncall: pt2"]
# reported_version = "2.10.0"
# reported_kind = "wrong"
# reported_error = "strides"
# compare_strides = true
# devices = ["cpu"]
# ///
import torch


class MirrorBorder(torch.nn.Module):
    def forward(self, picture):
        return torch.nn.functional.pad(picture, [1, 2, 2, 1], mode="reflect")


torch.manual_seed(0)
border = MirrorBorder()
picture = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
got = torch.compile(border, backend="aot_eager_decomp_partition")(picture)
want = border(picture)  # check
torch.testing.assert_close(got, want)  # check
assert got.stride() == want.stride(), f"strides {got.stride()} instead of {want.stride()}"  # check
