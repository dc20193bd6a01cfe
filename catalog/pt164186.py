# /// script
# [tool.compilewatch]
# title = "Zeroing a tensor before and after a reshape with dynamic shapes makes the partitioner reject an output"
# upstream = "pytorch/pytorch#164186"
# upstream_state = "open"
# labels = ["area: dynamic shapes", "area: gradients", "area: inductor", "oncall: pt2", "topic: fuzzer"]
# reported_kind = "error"
# reported_error = "AssertionError: was invalid, but is output"
# devices = ["cpu"]
# ///
import torch
import torch._dynamo

torch._dynamo.config.capture_scalar_outputs = True


def blank_twice(sheet, offset):
    blank = sheet.clone()
    blank.zero_()
    folded = blank.view(2, 5, 6).clone()
    folded.zero_()
    return folded + offset


sheet = torch.ones(15, 4, requires_grad=True)
offset = torch.tensor(0.5, requires_grad=True)
torch.compile(blank_twice, fullgraph=True, dynamic=True)(sheet, offset).sum().backward()
torch.testing.assert_close(offset.grad, torch.tensor(60.0))  # check
