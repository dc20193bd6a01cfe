"""Twenty small real models as scripts, for measuring `exposure`.

They use the `eager` backend, which captures the same operators as Inductor in a fraction of the time.
"""

_SCRIPT = """import torch
import transformers as hf
from torch import nn

torch.manual_seed(0)
{body}
"""
_INFERS = """model.eval()
with torch.no_grad():
    torch.compile(model, backend="eager"{more})({inputs})"""
_TRAINS = """optimizer = torch.optim.AdamW(model.parameters())
loss = torch.compile(model, backend="eager")({inputs}).loss
loss.backward()
torch.compile(optimizer.step, backend="eager")()"""
_WORDS = "input_ids=torch.randint(3, 50, (2, 8))"
_PIXELS = "pixel_values=torch.randn(2, 3, 32, 32)"
_SIZES = "hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2"
_DECODER = f"{_SIZES}, num_key_value_heads=1, vocab_size=50, use_cache=False"
_MLP = "model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 32))"


def _infers(making: str, inputs: str, more: str = "") -> str:
    return _SCRIPT.format(body=f"{making}\n{_INFERS.format(inputs=inputs, more=more)}")


def _trains(making: str, inputs: str) -> str:
    return _SCRIPT.format(body=f"{making}\n{_TRAINS.format(inputs=inputs)}")


def _from_config(name: str, head: str, config: str) -> str:
    return f"model = hf.{name}{head}(hf.{name}Config({config}))"


FIRST_TEN = {
    "bert": _infers(_from_config("Bert", "Model", f"{_SIZES}, vocab_size=50"), _WORDS),
    "llama-bfloat16": _infers(_from_config("Llama", "ForCausalLM", _DECODER) + ".to(torch.bfloat16)", _WORDS),
    "t5": _infers(
        _from_config("T5", "Model", "vocab_size=50, d_model=32, d_ff=48, num_layers=1, use_cache=False"),
        f"{_WORDS}, decoder_{_WORDS}",
    ),
    "vit-dynamic": _infers(
        _from_config("ViT", "Model", f"{_SIZES}, image_size=32, patch_size=8"), _PIXELS, ", dynamic=True"
    ),
    "mobilenet": _infers(_from_config("MobileNetV2", "Model", "depth_multiplier=0.25"), _PIXELS),
    "whisper": _infers(
        _from_config(
            "Whisper",
            "Model",
            "d_model=24, encoder_layers=1, decoder_layers=1, max_source_positions=8, use_cache=False",
        ),
        f"input_features=torch.randn(2, 80, 16), decoder_{_WORDS}",
    ),
    "gpt2-training": _trains(
        _from_config("GPT2", "LMHeadModel", "vocab_size=50, n_embd=32, n_layer=1, n_head=2, use_cache=False"),
        f"{_WORDS}, labels=torch.randint(50, (2, 8))",
    ),
    "resnet-training": _trains(
        _from_config("ResNet", "ForImageClassification", "hidden_sizes=[8, 16], depths=[1, 1]"),
        f"{_PIXELS}, labels=torch.tensor([0, 1])",
    ),
    "torchao-int8": _infers(
        f"from torchao import quantization as q\n{_MLP}\n"
        "q.quantize_(model, q.Int8DynamicActivationInt8WeightConfig())",
        "torch.randn(32, 64)",
    ),
    "torchao-fake-quantiser": _infers(
        f"from torchao.quantization import qat\n{_MLP}\n"
        "model = qat.Int8DynActInt4WeightQATQuantizer(groupsize=32).prepare(model)",
        "torch.randn(32, 64)",
    ),
}
"""Those that the rule was worked out on."""

SECOND_TEN = {
    "mixtral": _infers(_from_config("Mixtral", "Model", f"{_DECODER}, num_local_experts=4"), _WORDS),
    "gemma2-float16": _infers(_from_config("Gemma2", "ForCausalLM", _DECODER) + ".half()", _WORDS),
    "deberta": _infers(
        _from_config("DebertaV2", "Model", f"{_SIZES}, vocab_size=50, relative_attention=True"), _WORDS
    ),
    "swin": _infers(
        _from_config("Swin", "Model", "embed_dim=8, depths=[2, 1], num_heads=[1, 2], window_size=2"), _PIXELS
    ),
    "segformer": _infers(_from_config("Segformer", "ForSemanticSegmentation", "depths=[1] * 4"), _PIXELS),
    "wav2vec2": _infers(_from_config("Wav2Vec2", "Model", _SIZES), "torch.randn(2, 800)"),
    "transformer-dynamic": _infers(
        "model = nn.Transformer(32, 2, 1, 1, 64)",
        "torch.randn(5, 3, 32), torch.randn(7, 3, 32)",
        ", dynamic=True",
    ),
    "convnext-training": _trains(
        _from_config("ConvNext", "ForImageClassification", "hidden_sizes=[8] * 4, depths=[1] * 4"),
        f"{_PIXELS}, labels=torch.tensor([0, 1])",
    ),
    "qwen2-training": _trains(
        _from_config("Qwen2", "ForCausalLM", _DECODER), f"{_WORDS}, labels=torch.randint(50, (2, 8))"
    ),
    "torchao-mx-quantiser": _SCRIPT.format(
        body="from torchao.prototype.mx_formats.mx_tensor import to_mx\n"
        'torch.compile(to_mx, backend="eager")(torch.randn(8, 64), torch.float8_e4m3fn, 32)'
    ),
}
"""Those that were not looked at until the rule was written."""
