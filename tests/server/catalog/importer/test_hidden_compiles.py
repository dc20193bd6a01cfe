"""Reports that compile only in a comment, or in a child process."""

import pytest

from compilewatch_server.catalog.importer import NoRepro
from tests.server.catalog.importer.samples import SCRIPT, draft, fenced

FUNCTION = "import torch\n\n{}\ndef f(x):\n    return x.flip(0)\n\nf(torch.ones(3))\n"
METHOD = "import torch\n\nclass M:\n{}\n    def f(self, x):\n        return x\n\nM().f(torch.ones(3))\n"
MODEL = "import torch\n\nmodel = torch.nn.ReLU()\n{}\nmodel(torch.ones(3))\n"
PARENT = 'import subprocess\nimport sys\n\nCASE = {}\nsubprocess.run([sys.executable, "-c", CASE])\n'
CHILD = "import torch\ntorch.compile(torch.sin)(torch.ones(3))\n"


@pytest.mark.parametrize(
    ("script", "comment", "restored"),
    [
        (FUNCTION, "# @torch.compile", "@torch.compile"),
        (FUNCTION, "#torch.compile", "@torch.compile"),
        (FUNCTION, "#@torch._dynamo.optimize('eager')", "@torch._dynamo.optimize('eager')"),
        (FUNCTION, "# @torch.compile\n# @torch.compile()", "@torch.compile\n# @torch.compile()"),
        (
            FUNCTION,
            "# @torch.compile  # works\n# @torch.compile()",
            "# @torch.compile  # works\n@torch.compile()",
        ),
        (METHOD, "    # @torch.compile", "    @torch.compile"),
        (METHOD, "#     @torch.compile", "    @torch.compile"),
        (MODEL, "# model = torch.compile(model)", "model = torch.compile(model)"),
        (MODEL, "# model.compile()", "model.compile()"),
    ],
)
def test_the_only_compile_is_uncommented(script, comment, restored):
    result = draft(fenced(script.format(comment)))
    assert result.bug.code == script.format(restored)
    assert any(note.startswith("Uncommented `") for note in result.notes)


def test_a_comment_stays_if_something_else_compiles():
    script = FUNCTION.format("# @torch.compile") + "torch.compile(f, dynamic=True)(torch.ones(2))\n"
    assert draft(fenced(script)).bug.code == script


def test_a_script_that_compiles_as_written_comes_first():
    result = draft(f"{fenced(FUNCTION.format('# @torch.compile'))}And:\n{fenced(SCRIPT)}")
    assert (result.bug.code, result.examples) == (SCRIPT, [])


@pytest.mark.parametrize(
    "script",
    [
        MODEL.format("# torch.compile is slow here"),
        MODEL.format("# torch.compile"),
        MODEL.format("# other = torch.compile(other)"),
        f'CASE = """{CHILD}"""\nimport os\nprint(CASE)\n',
        PARENT.format("\"import re; re.compile('a')\""),
    ],
)
def test_a_mere_mention_is_no_repro(script):
    with pytest.raises(NoRepro):
        draft(fenced(script))


@pytest.mark.parametrize("string", [f'"""\n{CHILD}"""', repr(CHILD), f'f"""{CHILD}print({{1 + 1}})"""'])
def test_a_program_for_a_child_interpreter_is_a_repro(string):
    result = draft(fenced(PARENT.format(string)), title="torch.compile raises IndexError on sin")
    assert (result.bug.code, result.bug.meta.reported_kind) == (PARENT.format(string), "error")
    assert result.notes == ["The report names no torch version."]


def test_a_childs_packages_and_devices_count():
    child = f"{CHILD}import einops\ntorch.cuda.synchronize()\n"
    meta = draft(fenced(PARENT.format(f'"""{child}"""'))).bug.meta
    assert (meta.dependencies, meta.devices) == (["einops"], ["cuda"])
