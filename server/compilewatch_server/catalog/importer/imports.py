"""Adding the imports that a repro forgot, and naming the packages that it needs."""

import ast
import re
import sys
from collections.abc import Mapping

from compilewatch_common.syntax import unparse
from compilewatch_server.catalog.importer.children import with_children
from compilewatch_server.catalog.importer.program import Program, bound_name

_MEMBERS = {
    "collections": "Counter OrderedDict defaultdict deque namedtuple",
    "contextlib": "contextmanager nullcontext suppress",
    "copy": "deepcopy",
    "dataclasses": "dataclass field",
    "enum": "Enum IntEnum",
    "functools": "lru_cache partial reduce wraps",
    "math": "inf nan",
    "typing": "Any Callable Dict Iterable List NamedTuple Optional Sequence Set Tuple Union",
    "unittest": "mock",
    "torch": "Tensor _dynamo nn optim",
    "torch.compiler": "nested_compile_region",
    "torch._dynamo": "compiled_autograd",
    "torch._dynamo.exc": "BackendCompilerFailed FailOnRecompileLimitHit Unsupported UserError",
    "torch._dynamo.debug_utils": "InputReader",
    "torch._dynamo.testing": "AotEagerAndRecordGraphs CompileCounter CompileCounterWithBackend "
    "EagerAndRecordGraphs rand_strided",
    "torch._dynamo.utils": "counters same",
    "torch._higher_order_ops.associative_scan": "associative_scan",
    "torch._higher_order_ops.scan": "scan",
    "torch._higher_order_ops.while_loop": "while_loop",
    "torch._inductor": "aoti_compile_and_package aoti_load_package",
    "torch._inductor.exc": "InductorError",
    "torch._inductor.utils": "fresh_cache fresh_inductor_cache run_and_get_code",
    "torch.export": "Dim ExportedProgram export",
    "torch.func": "functional_call jacfwd jacrev jvp vjp vmap",
    "torch.fx.experimental.proxy_tensor": "make_fx",
    "torch.fx.experimental.symbolic_shapes": "guard_or_false guard_or_true guard_size_oblivious "
    "statically_known_true",
    "torch.nn": "Module Parameter",
    "torch.nn.attention.flex_attention": "create_block_mask flex_attention",
    "torch.testing": "assert_close make_tensor",
    "torch.overrides": "TorchFunctionMode",
    "torch.utils._python_dispatch": "TorchDispatchMode",
    "torch.utils.checkpoint": "checkpoint",
    "torch.utils.data": "DataLoader Dataset TensorDataset",
    "transformers": "AutoConfig AutoModel AutoModelForCausalLM AutoTokenizer",
}
_MODULES = (
    "abc collections contextlib copy dataclasses enum functools gc inspect io itertools json logging math "
    "multiprocessing numpy operator os pickle pytest random re sys tempfile threading time timeit torch "
    "torchvision traceback triton types typing unittest warnings weakref"
)
# `import torch` does not load these, and scripts that leave them out work only after some other import.
_SUBMODULES = (
    "torch._dynamo.testing torch._dynamo.compiled_autograd torch.nn.attention.flex_attention "
    "torch.distributed._functional_collectives torch.utils.checkpoint"
)
STANDARD_IMPORTS = {
    **{name: f"import {name}" for name in _MODULES.split()},
    **{name: f"from {module} import {name}" for module, names in _MEMBERS.items() for name in names.split()},
    "F": "import torch.nn.functional as F",
    "dist": "import torch.distributed as dist",
    "dynamo": "import torch._dynamo as dynamo",
    "dynamo_config": "import torch._dynamo.config as dynamo_config",
    "inductor_config": "import torch._inductor.config as inductor_config",
    "pytree": "import torch.utils._pytree as pytree",
    "fwAD": "import torch.autograd.forward_ad as fwAD",
    "mp": "import torch.multiprocessing as mp",
    "np": "import numpy as np",
    "tl": "import triton.language as tl",
}

# Import name to package. A name is never guessed: a stranger could have registered it.
_NAMED_AS_IMPORTED = (
    "accelerate attrs diffusers einops expecttest hypothesis jaxtyping kornia lightning matplotlib "
    "opt_einsum optree packaging pandas peft psutil pydantic pytest pytorch_lightning safetensors scipy "
    "tabulate tensordict timm torch_geometric torchao torchaudio torchmetrics torchvision tqdm transformers"
)
_PACKAGES = {
    "PIL": "pillow",
    "attr": "attrs",
    "cv2": "opencv-python-headless",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
    **{name: name.replace("_", "-") for name in _NAMED_AS_IMPORTED.split()},
}
_COMES_WITH_TORCH = "torch functorch torchgen triton numpy sympy networkx jinja2 typing_extensions"
_IN_EVERY_BUILD = sys.stdlib_module_names | set(_COMES_WITH_TORCH.split())


def import_table(programs: list[Program]) -> dict[str, str]:
    """Map each name to the line that imports it: as the report does elsewhere, or else as is usual."""
    table = dict(STANDARD_IMPORTS)
    for program in programs:
        for node in program.imports:
            for alias in node.names:
                if isinstance(node, ast.ImportFrom) or alias.asname or "." not in alias.name:
                    table[bound_name(alias)] = _import_of(node, [alias])
    return table


def with_missing_imports(program: Program, table: Mapping[str, str], notes: list[str]) -> Program:
    missing = [table[name] for name in program.unbound if name in table]
    missing += [
        f"import {module}"
        for module in _SUBMODULES.split()
        if f"{module}." in program.code
        and not re.search(rf"(import|from) {re.escape(module)}\b", program.code)
    ]
    if not missing:
        return program
    missing.sort(key=lambda line: (line.startswith("from"), line))
    notes.append(f"Added {', '.join(f'`{line}`' for line in missing)}.")
    preamble = 0
    for node in program.tree.body:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and not preamble
        if not is_docstring and getattr(node, "module", None) != "__future__":
            break
        preamble = node.end_lineno or 0
    lines = program.code.split("\n")
    gap = [] if lines[preamble].startswith(("import ", "from ")) or not lines[preamble] else [""]
    return Program("\n".join(lines[:preamble] + missing + gap + lines[preamble:]))


def without_needless_imports(program: Program, notes: list[str]) -> Program:
    """Drop unused imports of what a build lacks. torch's own stay: importing them can have effects."""
    edits = []
    operator_libraries = set(re.findall(r"torch\.ops\.(\w+)", program.code))
    for node in program.imports:
        needless = [
            alias
            for alias in node.names
            if _root(node, alias) not in _IN_EVERY_BUILD
            and alias.name != "*"
            and bound_name(alias) not in program.read
            and _root(node, alias) not in operator_libraries
        ]
        if needless:
            kept = [alias for alias in node.names if alias not in needless]
            edits.append((node, _import_of(node, kept) if kept else ""))
            notes.append(f"Dropped the unused `{_import_of(node, needless)}`.")
    return program.edited(edits)


def third_party(program: Program) -> tuple[list[str], list[str]]:
    """List the packages to install, and the imported modules that belong to no known package."""
    programs = with_children(program)
    tries = (node for each in programs for node in each.nodes if isinstance(node, ast.Try))
    optional = {child for node in tries for child in node.body}
    needed = (node for each in programs for node in each.imports if node not in optional)
    roots = {_root(node, alias) for node in needed for alias in node.names}
    roots -= _IN_EVERY_BUILD
    return sorted({_PACKAGES[root] for root in roots if root in _PACKAGES}), sorted(roots - _PACKAGES.keys())


def _root(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> str:
    if isinstance(node, ast.Import):
        return alias.name.partition(".")[0]
    return "." * node.level + (node.module or "").partition(".")[0]


def _import_of(node: ast.Import | ast.ImportFrom, aliases: list[ast.alias]) -> str:
    if isinstance(node, ast.Import):
        return unparse(ast.Import(aliases))
    return unparse(ast.ImportFrom(node.module, aliases, node.level))
