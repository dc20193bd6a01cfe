# /// script
# [tool.compilewatch]
# title = "Slicing a tensor by an object that has __index__ raises a TypeError"
# upstream = "pytorch/pytorch#196172"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "TypeError: slice indices must be integers"
# devices = ["cpu"]
# ///
import torch


class Cursor:
    def __init__(self, place):
        self.place = place

    def __index__(self):
        return self.place


@torch.compile(backend="eager")
def unread(tape, cursor):
    return tape[cursor:]


unread(torch.arange(5.0), Cursor(3))
