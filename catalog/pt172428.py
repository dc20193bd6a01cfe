# /// script
# [tool.compilewatch]
# title = "A custom operator whose fake implementation calls torch.func.vjp fails to compile"
# upstream = "pytorch/pytorch#172428"
# upstream_state = "open"
# labels = ["area: gradients", "dynamo-functorch", "module: custom-operators", "module: functorch", "module: pt2-dispatcher", "oncall: pt2"]
# reported_kind = "error"
# reported_error = "AssertionError: Please convert all Tensors to FakeTensors first"
# devices = ["cpu"]
# ///
import torch


@torch.library.custom_op("catalog::project", mutates_args=())
def project(rows: torch.Tensor, basis: torch.Tensor) -> torch.Tensor:
    return rows @ basis


@project.register_fake
def project_shape(rows, basis):
    return torch.func.vjp(lambda matrix: rows @ matrix, basis)[0]


@torch.compile(backend="aot_eager", fullgraph=True)
def coordinates(rows, basis):
    return project(rows, basis)


coordinates(torch.ones(2, 3), torch.ones(3, 5))
