"""Twenty faults to plant in torch, each with a small real model that meets it."""

from typing import NamedTuple

_WORDS = "input_ids=torch.randint(50, (2, 8))"
_SIZES = "hidden_size=32, intermediate_size=48, num_hidden_layers=1, num_attention_heads=2"
MODELS = {
    "GPT2": ("vocab_size=50, n_embd=32, n_layer=1, n_head=2, use_cache=False", _WORDS),
    "T5": (
        "vocab_size=50, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=2, use_cache=False",
        f"{_WORDS}, decoder_input_ids=torch.randint(50, (2, 6))",
    ),
    "ViT": (f"{_SIZES}, image_size=16, patch_size=8", "pixel_values=torch.randn(2, 3, 16, 16)"),
    "ResNet": (
        "embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], layer_type='basic'",
        "pixel_values=torch.randn(2, 3, 32, 32)",
    ),
    "Llama": (f"{_SIZES}, vocab_size=50, use_cache=False", _WORDS),
}
_SCRIPT = """import torch
from transformers import {name}Config, {name}Model

torch.manual_seed(0)
model = {name}Model({name}Config({config}, initializer_range=0.2, attn_implementation="eager")).eval()
with torch.set_grad_enabled({trains}):
    out = torch.compile(model)({inputs})
if {trains}:
    (out[0] * torch.randn_like(out[0])).sum().backward()
"""
_PLANTS = {
    "lowering": (
        "torch/_inductor/lowering.py",
        """
def _spoilt(*args, _sound=lowerings[{op}], **kwargs):
    return mul(_sound(*args, **kwargs), 1.25)
lowerings[{op}] = _spoilt
""",
    ),
    "decomposition": (
        "torch/_inductor/decomposition.py",
        """
def _spoilt(*args, _sound=decompositions[{op}], **kwargs):
    out = _sound(*args, **kwargs)
    return (out[0] * 1.25, *out[1:]) if isinstance(out, tuple) else out * 1.25
decompositions[{op}] = _spoilt
""",
    ),
    "pattern": (
        "torch/_inductor/fx_passes/post_grad.py",
        """
from torch._inductor.pattern_matcher import CallFunctionVarArgs as _Any
@register_graph_pattern(_Any({op}), pass_dict=pass_patterns[2])
def spoilt_pattern(match, *args, **kwargs):
    node = match.output_node()
    with match.graph.inserting_after(node):
        scaled = match.graph.call_function(aten.mul.Tensor, (node, 1.25))
    scaled.meta.update(node.meta)
    node.replace_all_uses_with(scaled, lambda user: user is not scaled)
""",
    ),
}


class Fault(NamedTuple):
    """A step of Inductor whose result is a quarter too large."""

    model: str
    step: str
    target: str
    operator: str
    """What the model calls to get there, and so what a reduced script must name."""
    in_backward: bool = False

    @property
    def script(self) -> str:
        config, inputs = MODELS[self.model]
        return _SCRIPT.format(name=self.model, config=config, inputs=inputs, trains=self.in_backward)

    @property
    def plant(self) -> tuple[str, str]:
        """The file of torch, and the code to add to its end."""
        file, code = _PLANTS[self.step]
        return file, code.format(op=f"aten.{self.target}")


FAULTS = [
    Fault("GPT2", "lowering", "tanh.default", "tanh"),
    Fault("T5", "decomposition", "threshold_backward.default", "relu", in_backward=True),
    Fault("ViT", "decomposition", "gelu.default", "gelu"),
    Fault("ResNet", "pattern", "where.self", "relu", in_backward=True),
    Fault("Llama", "pattern", "neg.default", "neg"),
    Fault("GPT2", "lowering", "pow.Tensor_Scalar", "pow"),
    Fault("GPT2", "decomposition", "native_layer_norm_backward.default", "layer_norm", in_backward=True),
    Fault("GPT2", "decomposition", "tanh_backward.default", "tanh", in_backward=True),
    Fault("T5", "lowering", "rsqrt.default", "rsqrt"),
    Fault("T5", "decomposition", "_softmax.default", "softmax"),
    Fault("T5", "pattern", "relu.default", "relu"),
    Fault("ViT", "decomposition", "gelu_backward.default", "gelu", in_backward=True),
    Fault("ViT", "lowering", "cat.default", "cat"),
    Fault("ViT", "lowering", "erf.default", "gelu"),
    Fault("ResNet", "decomposition", "_native_batch_norm_legit_no_training.default", "batch_norm"),
    Fault("ResNet", "lowering", "relu.default", "relu"),
    Fault("ResNet", "pattern", "mean.dim", "adaptive_avg_pool2d"),
    Fault("Llama", "decomposition", "silu.default", "silu"),
    Fault("Llama", "lowering", "cos.default", "cos"),
    Fault("Llama", "decomposition", "embedding_dense_backward.default", "embedding", in_backward=True),
]
