"""Print `eager.toml`: the tracebacks of ordinary mistakes in uncompiled code. It needs a real torch."""

import re
import traceback

import torch

MISTAKES = {
    "embedding": "nn.Embedding(10, 4)(torch.tensor([12]))",
    "linear_dtype": "nn.Linear(4, 2)(torch.ones(3, 4, dtype=torch.float64))",
    "linear_shape": "nn.Sequential(nn.Linear(4, 2))(torch.ones(3, 5))",
    "conv_channels": "nn.Conv2d(3, 8, 3)(torch.ones(1, 1, 8, 8))",
    "conv_dtype": "nn.Conv1d(1, 1, 3)(torch.ones(1, 1, 8, dtype=torch.int64))",
    "broadcast": "torch.ones(3) + torch.ones(4)",
    "view": "torch.ones(2, 2).view(36)",
    "view_strides": "torch.ones(2, 3).t().view(6)",
    "index": "torch.ones(3)[torch.tensor([5])]",
    "gather": "torch.ones(2, 2).gather(1, torch.tensor([[4]]))",
    "cat": "torch.cat([torch.ones(2, 3), torch.ones(2, 4)])",
    "target": "nn.CrossEntropyLoss()(torch.ones(2, 3), torch.tensor([1, 7]))",
    "bce": "F.binary_cross_entropy(torch.tensor([2.0]), torch.tensor([1.0]))",
    "no_grad": "torch.ones(2).sum().backward()",
    "twice": "y = torch.ones(2, requires_grad=True).exp().sum(); y.backward(); y.backward()",
    "in_place": "y = torch.ones(2, requires_grad=True).exp(); y.add_(1); y.sum().backward()",
    "leaf": "torch.ones(2, requires_grad=True).mul_(2)",
    "batch_norm": "nn.BatchNorm1d(4)(torch.ones(1, 4))",
    "layer_norm": "nn.LayerNorm(8)(torch.ones(2, 4))",
    "attribute": "nn.Linear(2, 2).step_size",
    "state_dict": "nn.Linear(2, 2).load_state_dict({})",
    "numpy": "torch.ones(2, requires_grad=True).numpy()",
    "ambiguous": "assert torch.ones(2) > 0",
    "bernoulli": "torch.distributions.Bernoulli(torch.tensor(1.5), validate_args=False).sample()",
    "celu": "nn.CELU(alpha=0.0)(torch.ones(2))",
    "attention": "nn.MultiheadAttention(8, 2)(*[torch.ones(3, 1, 6)] * 3)",
    "lstm": "nn.LSTM(4, 8)(torch.ones(5, 1, 3))",
    "vmap": "torch.vmap(lambda row: row.sum().item())(torch.ones(2, 3))",
    "func_grad": "torch.func.grad(lambda x: x * 2)(torch.ones(3))",
    "assert_close": "torch.testing.assert_close(torch.ones(3), torch.zeros(3))",
}

if __name__ == "__main__":
    print(f"# Made by eager_mistakes.py on torch {torch.__version__}. Each should find nothing.")
    for name, code in MISTAKES.items():
        try:
            exec(
                compile(code, "train.py", "exec"), {"torch": torch, "nn": torch.nn, "F": torch.nn.functional}
            )
        except Exception as error:
            text = "".join(traceback.format_exception(error.with_traceback(error.__traceback__.tb_next)))
            text = re.sub(r'"/\S+/site-packages/', '"/venv/site-packages/', text)
            print(f"\n{name} = '''\n{text}'''")
