"""Writes healthy, real work as scripts, so that `compilewatch check` can show how often it cries wolf.

    VENV/bin/python benchmarks/false_alarms.py FOLDER
    compilewatch check FOLDER/*.py --python VENV/bin/python

The interpreter needs torch, expecttest and transformers. Each of ten models runs in inference and for one
training step. Each of 300 operators from torch's OpInfo database gets one sample in float32 and in bfloat16.
"""

import argparse
import importlib
import random
import re
from pathlib import Path
from typing import Any

OPERATORS = 300
_WORDS = "dict(input_ids=torch.randint(100, (2, 12)))"
_TINY = (
    "vocab_size=100, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=4, "
    "max_position_embeddings=64, pad_token_id=0"
)
_DECODED = "decoder_input_ids=torch.randint(100, (2, 6))"
PRETRAINED = {
    "distilbert/distilgpt2": _WORDS,
    "google-t5/t5-small": f"dict({_WORDS}, {_DECODED})",
    "distilbert/distilbert-base-uncased": _WORDS,
    "google/vit-base-patch16-224": "dict(pixel_values=torch.randn(1, 3, 224, 224))",
    "openai/whisper-tiny": f"dict(input_features=torch.randn(2, 80, 3000), {_DECODED})",
}
RANDOM_WEIGHTS = {
    "llama": (f"{_TINY}, num_key_value_heads=2", _WORDS),
    "bert": (_TINY, _WORDS),
    "gpt_neox": (_TINY, _WORDS),
    "resnet": (
        "embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1]",
        "dict(pixel_values=torch.randn(4, 3, 32, 32))",
    ),
    "convnext": (
        "num_stages=2, hidden_sizes=[16, 32], depths=[1, 1]",
        "dict(pixel_values=torch.randn(4, 3, 32, 32))",
    ),
}
_MODEL = """# /// script
# dependencies = ["transformers"]
# [tool.compilewatch]
# models = {models}
# timeout = 1800
# ///
import torch
from transformers import AutoConfig, AutoModel

model, inputs = {model}, {inputs}
fast = torch.compile(model)
model.eval()
with torch.no_grad():
    fast(**inputs)
model.train()
hidden = fast(**inputs).last_hidden_state
(hidden * torch.randn_like(hidden)).mean().backward()
torch.optim.SGD(model.parameters(), lr=0.01).step()
"""
_OPERATOR = """import torch
from torch import tensor

nan, inf = float("nan"), float("inf")
fast = torch.compile(lambda *args, **kwargs: {function}(*args, **kwargs), dynamic=False)
"""


def write_models(folder: Path) -> None:
    for name, inputs in PRETRAINED.items():
        script = _MODEL.format(models=[name], model=f"AutoModel.from_pretrained({name!r})", inputs=inputs)
        (folder / f"model-{name.partition('/')[2]}.py").write_text(script)
    for name, (sizes, inputs) in RANDOM_WEIGHTS.items():
        model = f"AutoModel.from_config(AutoConfig.for_model({name!r}, {sizes}))"
        (folder / f"model-{name}.py").write_text(_MODEL.format(models=[], model=model, inputs=inputs))


def write_operators(folder: Path) -> None:
    """Write a seeded choice of the operators that torch offers by name and that take both types."""
    torch = importlib.import_module("torch")
    database = importlib.import_module("torch.testing._internal.common_methods_invocations").op_db
    dtypes, scripts = (torch.float32, torch.bfloat16), {}
    for info in database:
        function: Any = torch
        for name in info.name.split("."):
            function = getattr(function, name, None)
        if callable(function) and all(info.supports_dtype(dtype, "cpu") for dtype in dtypes):
            try:
                calls = [_call(torch, function, info.sample_inputs("cpu", dtype)) for dtype in dtypes]
            except (ValueError, TypeError, RuntimeError):
                continue
            scripts[info.formatted_name] = _OPERATOR.format(function=f"torch.{info.name}") + "".join(calls)
    for name in random.Random(0).sample(sorted(scripts), OPERATORS):
        (folder / f"operator-{name}.py").write_text(scripts[name])


def _call(torch: Any, function: Any, samples: Any) -> str:
    """Spell the call of the first sample that is neither trivial nor large."""
    for sample in samples:
        if 1 < getattr(sample.input, "numel", lambda: 2)() < 5000:
            arguments = [_literal(torch, each) for each in (sample.input, *sample.args)]
            arguments += [f"{name}={_literal(torch, each)}" for name, each in sample.kwargs.items()]
            if any(re.search(r"\b[A-Z]\w+\(|<", each) for each in arguments):
                continue  # An object, which has no literal.
            function(sample.input, *sample.args, **sample.kwargs)
            return f"fast({', '.join(arguments)})\n"
    raise ValueError("no usable sample")


def _literal(torch: Any, value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"tensor({value.flatten().tolist()}, dtype={value.dtype}).view({list(value.shape)})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(_literal(torch, each) for each in value)}]"
    return repr(str(value)) if isinstance(value, torch.device) else repr(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    write_models(folder)
    write_operators(folder)


if __name__ == "__main__":
    main()
