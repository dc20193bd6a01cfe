"""How the importer's time grows with a report's size: `python benchmarks/reports.py`.

Each shape is imported at an eighth of the size limit and at the limit. Linear time gives a ratio near 8,
quadratic near 64.
"""

import contextlib
import random
import time
from collections.abc import Callable

from compilewatch_common.errors import CompilewatchError
from compilewatch_common.files import decode
from compilewatch_server.catalog.importer import MAX_REPORT_BYTES, draft_from_text

REPRO = "A slow warning\n\n```python\nimport torch\ntorch.compile(torch.sin)(torch.ones(3))\n"
SHAPES = {
    "prose": "```\nif it compiles, then (as they say) all is well.\n",
    "traceback": '  File "/home/a/torch/_inductor/ir.py", line 1, in f\n    x = g(y)\nKeyError: 1\n',
    "one long script": "x = torch.ones(3) + 1\n",
    "many scripts": "```\nOr:\n```\nimport torch\ntorch.compile(torch.cos)(torch.ones(2))\n",
    "many comments": "[user]\nx = 1\n",
    "open brackets": "if so (\n",
    "open strings": "x = '''\n'\n",
    "broken functions": "def f(:\n    pass\n",
    "prompts": ">>> 1\n1\n",
    "backticks": "`",
    "quote marks": "> ",
    "one word": "a",
    "dotted name": "a.",
    "spaces": " ",
    "blank lines": "\n",
    "settings": "TORCH_A=1 ",
    "eager and compile": "eager compile ",
    "models": "m = A.from_pretrained('a/b')\n",
    "controls": "f(1)  # fails as expected\n",
    "warnings": "```\na.py:1: UserWarning: should raise 3 times slower\n",
}


def seconds(work: Callable[[], object]) -> float:
    """Measure the least CPU time of three tries."""
    times = []
    for _ in range(3):
        start = time.process_time()
        with contextlib.suppress(CompilewatchError):
            work()
        times.append(time.process_time() - start)
    return min(times)


def importing(text: str) -> float:
    return seconds(lambda: draft_from_text(text, source="report"))


def main() -> None:
    print(f"{'shape':20}{'1/8':>8}{'limit':>8}{'ratio':>7}")
    for name, unit in SHAPES.items():
        count = (MAX_REPORT_BYTES - len(REPRO) - 1) // len(unit)
        small, large = (importing(f"{REPRO}{unit * n}.") for n in (count // 8, count))
        print(f"{name:20}{small:8.3f}{large:8.3f}{large / small:7.1f}")
    prose = "It breaks under torch.compile, and I cannot share the model.\n"
    binary = random.Random(0).randbytes(MAX_REPORT_BYTES)
    print(f"refusing 10 MB: {importing(prose * (10**7 // len(prose))):.3f} s")
    print(f"refusing binary data: {seconds(lambda: decode(binary, 'report')):.3f} s")
    print(f"refusing no code: {importing(prose * (MAX_REPORT_BYTES // len(prose))):.3f} s")


if __name__ == "__main__":
    main()
