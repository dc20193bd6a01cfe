"""Rewrites a script that was written for one device so that it runs on another. No line changes its number.

The text is rewritten, and torch is left alone, so that Dynamo traces what an author would have typed.
Patterns do it, because they also reach into f-strings and into the programs that a script holds as strings.
"""

import ast
import re

from compilewatch_common.syntax import dotted, parse_python
from compilewatch_common.vocabulary import ACCELERATORS, AnyDevice, Device

_ARGUMENTS = r"\((?:[^()]|\([^()]*+\))*+\)"
_NAMES = "|".join(ACCELERATORS)
_NAMED = re.compile(
    rf"""["']({_NAMES})["':]|\.({_NAMES})[.(]|torch\.accelerator\.|\bdevice\s?=\s?0\b|\.to\(0\)"""
)
_ANSWERS = {
    r"is_available|is_built|is_bf16_supported": "True",
    r"device_count": "1",
    r"current_device|current_accelerator": "torch.empty(0).device",
    r"get_device_capability": "(9, 0)",
    r"get_device_name|synchronize|empty_cache|manual_seed\w*|set_device\w*|reset_\w+|init": "None",
}
"""What takes the place of a call such as `torch.cuda.synchronize()`."""
_FACTORY = re.compile(
    r"torch\.(empty(_strided|_permuted)?|ones|zeros|full|eye|arange|(lin|log)space|rand(n|int|perm)?|"
    r"(as_|scalar_)?tensor|asarray|tri[lu]_indices|(bartlett|blackman|hamming|hann|kaiser)_window)"
)
"""The functions that make a tensor on the default device."""
_SETS_DEFAULT = re.compile(r"set_default_(device|tensor_type)\(|with torch\.device\(")
_AUTOCAST = re.compile(rf"(?<!def )\bautocast{_ARGUMENTS}")


def accelerators_named(code: str) -> list[AnyDevice]:
    """List the accelerators that code names. One that it gives only by number is taken to be CUDA."""
    found = {first or second or "cuda" for first, second in _NAMED.findall(code)}
    return [each for each in ACCELERATORS if each in found]


def moved(code: str, source: AnyDevice, target: Device) -> str:
    """Put `target` wherever code names `source`."""
    code = _AUTOCAST.sub(lambda call: _with_dtype(call[0], source, target), code)
    rules = {
        rf"""(?<=["']){source}(:\d+)?(?=["'])|(?<=["']){source}(?=:(\{{\w+\}}|\{{\}}|%d)?["'])""": target,
        rf"""(?<=["']){source.upper()}(?=["'])""": target.upper(),
        rf"(?<=torch\.){source}(?=\.amp\b)": target,
    }
    if source == "cpu":
        rules |= {
            r"\.numpy\(\)": ".cpu().numpy()",
            r"\bGenerator\(\)": f"Generator({target!r})",
            r"""(?<=["'])gloo(?=["'])""": "nccl",
        }
        code = code if _SETS_DEFAULT.search(code) else _with_named_device(code, target)
    else:
        module = rf"\btorch\.(backends\.)?({source}|accelerator)\."
        rules |= {rf"{module}({names}){_ARGUMENTS}": answer for names, answer in _ANSWERS.items()}
        rules |= {
            rf"\.{source}{_ARGUMENTS}": f".{target}()",
            rf"(?<=\.is_){source}\b": target,
            rf"{module}(?=[A-Z]\w*Tensor\b)": "torch.",
        }
    if source == "cuda":
        rules |= {r"(?:(?<=\bdevice=)|(?<=\.to\())0\b": '"cpu"', r"""(?<=["'])nccl(?=["'])""": "gloo"}
    for pattern, text in rules.items():
        code = _replaced(code, pattern, text)
    return code


def with_default_device(code: str, device: Device) -> str:
    """Have a script make its tensors on `device`, from its import of torch on, or else its first import."""
    tree = parse_python(code)
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom) and _roots(node)]
    first = min(imports, key=lambda node: "torch" not in _roots(node), default=None)
    if first is None:
        return code
    lines, at = code.split("\n"), (first.end_lineno or 1) - 1
    is_bound = isinstance(first, ast.Import) and any(
        each.name == "torch" and not each.asname for each in first.names
    )
    torch = "torch" if is_bound else '__import__("torch")'
    line, end = lines[at].encode(), first.end_col_offset
    lines[at] = f'{line[:end].decode()}; {torch}.set_default_device("{device}"){line[end:].decode()}'
    return "\n".join(lines)


def _with_named_device(code: str, device: Device) -> str:
    """Name the device in each call that makes a tensor.

    Dynamo loses the default device in places, such as a branch of `torch.cond`. That would be a failure
    of the move, and none of the script.
    """
    try:
        nodes = list(ast.walk(parse_python(code)))
    except SyntaxError:
        return code
    quoted = {each for node in nodes if isinstance(node, ast.JoinedStr) for each in ast.walk(node)}
    lines = [line.encode() for line in code.split("\n")]
    calls = [node for node in nodes if isinstance(node, ast.Call) and node not in quoted]
    for call in sorted(calls, key=lambda each: (each.end_lineno, each.end_col_offset), reverse=True):
        is_named = any(each.arg in (None, "device") for each in call.keywords)
        if is_named or not _FACTORY.fullmatch(dotted(call.func)):
            continue
        given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        last = max(given, key=lambda each: each.end_lineno or 0, default=None)
        at, end = (call.end_lineno or 1) - 1, (call.end_col_offset or 1) - 1
        before = b"\n".join([*lines[(last.end_lineno or 1) - 1 : at], lines[at][:end]]) if last else b","
        comma = "" if re.sub(rb"#.*\n", b"", before).rstrip().endswith(b",") else ", "
        lines[at] = lines[at][:end] + f'{comma}device="{device}"'.encode() + lines[at][end:]
    return b"\n".join(lines).decode()


def _roots(node: ast.Import | ast.ImportFrom) -> set[str]:
    names = [each.name for each in node.names] if isinstance(node, ast.Import) else [node.module or ""]
    return {name.partition(".")[0] for name in names} - {"__future__"}


def _replaced(code: str, pattern: str, text: str) -> str:
    """Replace each match, and keep the line breaks that it held inside the new text's brackets."""

    def with_breaks(found: re.Match[str]) -> str:
        breaks = "\n" * found[0].count("\n")
        if text.endswith(")") or not breaks:
            return text[:-1] + breaks + text[-1]
        return f"({text}{breaks})"

    return re.sub(pattern, with_breaks, code)


def _with_dtype(call: str, source: AnyDevice, target: Device) -> str:
    """Name the type that autocast chooses on `source`, since each device has a default of its own."""
    if re.search(rf"dtype|float|half|\*|#|{target}", call):
        return call
    comma = "" if call[:-1].rstrip().endswith(("(", ",")) else ", "
    return f"{call[:-1]}{comma}dtype=torch.{'bfloat16' if source == 'cpu' else 'float16'})"
