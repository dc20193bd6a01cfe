import pytest

from compilewatch.patch_sources import from_tree
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.git import git


def test_a_tree_gives_its_edits_and_its_new_files(tmp_path):
    tree = tmp_path / "vendored"
    (tree / "torch").mkdir(parents=True)
    (tree / "torch/old.py").write_text("a = 1\n")
    for command in ("init", "add .", "-c user.name=Test -c user.email=test@example.org commit -m Start"):
        git(tmp_path, *command.split())
    (tree / "torch/old.py").write_text("a = 2\n")
    (tree / "torch/new.py").write_text("b = 3\n")
    added = [line for line in from_tree(tree, "HEAD").splitlines() if line.startswith("+")]
    assert added == ["+++ b/torch/old.py", "+a = 2", "+++ b/torch/new.py", "+b = 3"]
    with pytest.raises(CompilewatchError, match=r"^--tree: .*nowhere.*\Z"):
        from_tree(tree, "nowhere")
