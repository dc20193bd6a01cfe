# /// script
# [tool.compilewatch]
# title = "A plain Tensor subclass with a catch-all __getattr__ makes Dynamo raise an internal error"
# upstream = "pytorch/pytorch#194323"
# upstream_state = "open"
# labels = ["area: dynamo", "bot-triaged", "module: dynamo", "oncall: pt2", "tensor subclass", "triaged"]
# reported_version = "2.13.0"
# reported_kind = "error"
# reported_error = "AttributeError: type object has no attribute '__tensor_flatten__'"
# devices = ["cpu"]
# tied_to = "cpu"
# ///
import torch

torch.manual_seed(0)


def add_via_virtual_method():
    class Chatty(torch.Tensor):
        def __getattr__(self, name):
            # Unknown names deliberately give None rather than AttributeError.
            if name == "plus":
                return lambda other: self + other
            return None

    left = Chatty([1, 2, 3])
    return left.plus(torch.tensor([4, 5, 6]))


want = add_via_virtual_method().tolist()  # check
got = torch.compile(add_via_virtual_method)()
assert got.tolist() == want  # check
