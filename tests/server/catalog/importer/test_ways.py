"""Reports about every way to compile, and the minifier's scripts."""

import pytest

from compilewatch_server.catalog.importer import NoRepro, draft_from_text
from tests.server.catalog.importer.samples import MINIFIED_213, SCRIPT, draft, fenced

NET = "import torch\nnet, x = torch.nn.ReLU(), torch.ones(2)\n"


@pytest.mark.parametrize(
    "ending",
    [
        "torch.export.export(net, (x,))",
        "program = torch.export.export(net, (x,), strict=True)",
        "from torch.export import export as capture\ncapture(net, (x,))",
        "from torch import export\nexport.export(net, (x,))",
        "torch.export.save(torch.export.export(net, (x,)), 'a.pt2')\ntorch.export.load('a.pt2')",
        "torch._export.aot_compile(net, (x,))",
        "import torch._inductor as inductor\ninductor.compile(torch.fx.symbolic_trace(net), [x])",
        "with torch._dynamo.compiled_autograd._enable(lambda graph: graph):\n    net(x)",
        "torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))",
        "from torch._higher_order_ops import map\nmap(net, x)",
        "from torch.nn.attention.flex_attention import flex_attention\nflex_attention(x, x, x)",
    ],
)
@pytest.mark.parametrize("is_script", [False, True])
def test_each_way_to_compile_is_a_repro(ending, is_script):
    code = f"{NET}{ending}\n"
    result = draft_from_text(code, source="mine.py") if is_script else draft(fenced(code))
    assert result.bug.code.endswith(code)
    assert "The code never calls what it compiles." not in result.notes


@pytest.mark.parametrize(
    "ending",
    [
        "torch.onnx.export(net, (x,), 'a.onnx')",
        "torch.linalg.cond(x)",
        "torch.export.Dim('n')\nprint('export(')",
        "def export(net): ...\nexport(net)",
        "from torch import export\nexport.Dim('n')\n# export(net)",
    ],
)
def test_a_like_name_is_no_way_to_compile(ending):
    with pytest.raises(NoRepro, match=r"never uses torch\.compile, torch\.export or another way"):
        draft(fenced(f"{NET}{ending}\n"))


def test_an_aotinductor_report_in_pieces_is_joined_and_given_its_imports():
    pieces = [NET, "program = export(net, (x,), dynamic_shapes=({0: Dim.AUTO},))\n"]
    pieces += ["aoti_load_package(aoti_compile_and_package(program))(x)\n"]
    code = draft("Then:\n".join(map(fenced, pieces)), title="The package gives wrong results").bug.code
    assert code.startswith("from torch._inductor import aoti_compile_and_package\n")
    assert "from torch.export import Dim\nfrom torch.export import export\n" in code
    assert code.endswith("\n\n".join(pieces))


def test_an_exception_from_export_is_the_compilers():
    log = "File \"torch/export/_trace.py\", line 9, in go\n    check()\nKeyError: 'relu'\n"
    body = fenced(f"{NET}torch.export.export(net, (x,))\n") + log
    meta = draft(body, title="Export is inconsistent").bug.meta
    assert (meta.reported_kind, meta.reported_error) == ("error", "KeyError: 'relu'")


def test_an_exception_that_torch_raises_from_another_is_the_one_reported():
    frame = 'File "torch/_export/serde/serialize.py", line 9, in go\n    check()\n'
    log = (
        f"{frame}KeyError: 7\n\nThe above exception was the direct cause of\n{frame}SerializeError: no relu\n"
    )
    meta = draft(fenced(f"{NET}torch.export.export(net, (x,))\n") + log).bug.meta
    assert meta.reported_error == "SerializeError: no relu"


@pytest.mark.parametrize(
    ("line", "supplied"),
    [
        ("print(Unsupported)", "from torch._dynamo.exc import Unsupported"),
        ("CompileCounterWithBackend('eager')", "from torch._dynamo.testing import CompileCounterWithBackend"),
        ("torch._dynamo.testing.CompileCounter()", "import torch._dynamo.testing"),
        ("TorchDispatchMode()", "from torch.utils._python_dispatch import TorchDispatchMode"),
        ("mp.spawn(print)", "import torch.multiprocessing as mp"),
    ],
)
def test_well_known_names_are_imported(line, supplied):
    result = draft(fenced(f"{SCRIPT}{line}\n"))
    assert result.bug.code == f"{supplied}\n{SCRIPT}{line}\n"
    assert f"Added `{supplied}`." in result.notes


@pytest.mark.parametrize("is_script", [False, True])
def test_the_minifier_script_of_torch_2_13_loses_what_ties_it_to_that_build(is_script):
    bug = (draft_from_text(MINIFIED_213, source="repro.py") if is_script else draft(fenced(MINIFIED_213))).bug
    for word in ("__compile_source__", "kernel_side_table", "REPRO", "ada", "expr=", "run_repro", "_DIR"):
        assert word not in bug.code
    assert "with suppress(AttributeError): torch._functorch.config.selective_decompose = False\n" in bug.code
    assert "from contextlib import suppress\n" in bug.code
    assert bug.code.endswith("with torch.no_grad():\n    torch.compile(mod, dynamic=True)(*args)\n")
    assert bug.meta.reported_version == "2.13.0+cpu"
    assert not is_script or bug.title == "relu misbehaves under torch.compile"


def test_the_aotinductor_minifiers_script_is_refused_for_the_file_that_it_needs():
    script = (
        "import torch\nexported_program = torch.export.load('/home/ada/checkpoints/exported_program.pt2')\n"
    )
    with pytest.raises(NoRepro, match=r"reads the file 'exported_program\.pt2'"):
        draft(fenced(script))
