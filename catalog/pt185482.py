# /// script
# [tool.compilewatch]
# title = "A constant index tensor made inside a cond branch reaches the generated kernel as a non-tensor"
# upstream = "pytorch/pytorch#185482"
# upstream_state = "closed"
# labels = ["area: higher-order", "area: inductor", "bot-triaged", "module: crash", "module: inductor", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "RuntimeError: _torchinductor_pyobject_tensor_data_ptr: non-tensor input"
# devices = ["cpu"]
# ///
import torch


def count_into_even_columns(table):
    slots = torch.tensor([[0, 1, 1, 3], [2, 2, 0, 1], [3, 0, 0, 2]])
    return table[:, ::2].scatter_add(1, slots, torch.ones(3, 4))


def double_odd_columns(table):
    return table[:, 1::2] * 2


def choose(flag, table):
    return torch.cond(flag, count_into_even_columns, double_odd_columns, (table,))


table = torch.arange(24.0).reshape(3, 8)
got = torch.compile(choose, dynamic=False)(torch.tensor(True), table)
torch.testing.assert_close(got, count_into_even_columns(table))  # check
