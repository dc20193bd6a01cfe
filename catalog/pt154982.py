# /// script
# [tool.compilewatch]
# title = "vector_norm of a one-element bfloat16 tensor rejects a bfloat16 out= tensor while tracing"
# upstream = "pytorch/pytorch#154982"
# upstream_state = "closed"
# labels = ["area: dynamo", "module: linear algebra", "oncall: pt2", "triaged"]
# reported_version = "2.8.0.dev20250408"
# reported_kind = "error"
# devices = ["cpu"]
# ///
import torch


@torch.compile
def length_into(vector, destination):
    return torch.linalg.vector_norm(vector, 2, out=destination)


def main():
    torch.manual_seed(0)
    vector = torch.ones(1, dtype=torch.bfloat16)
    destination = torch.zeros((), dtype=torch.bfloat16)
    length_into(vector, destination)
    torch.testing.assert_close(destination, torch.linalg.vector_norm(vector, 2))  # check


if __name__ == "__main__":
    main()
