import pytest

from compilewatch.patch_sources import from_pull_request, from_tree
from compilewatch_common.errors import CompilewatchError
from compilewatch_common.git import git
from compilewatch_common.references import PYTORCH, IssueRef
from compilewatch_common.settings import Settings
from tests.support.github import FakeGitHub
from tests.support.patches import LOWERING, diff

OWN, WITH_PARENT = diff(LOWERING, "parent\n", "child\n"), diff(LOWERING, "main\n", "child\n")


@pytest.fixture
def github():
    with FakeGitHub() as fake:
        fake.pulls, fake.stacks = {6: OWN, 7: OWN, 8: OWN}, {7: WITH_PARENT, 8: None}
        yield fake


def fetched(github, number):
    return from_pull_request(Settings(github={"api_url": github.url}), IssueRef(PYTORCH, number))


def test_an_ordinary_pull_request_gives_its_own_diff(github):
    assert fetched(github, 6) == (OWN, [])


def test_a_ghstack_pull_request_comes_with_its_parents(github):
    note = "pytorch/pytorch#7 is tried with any parents in its ghstack stack (main...gh/ada/107/orig)."
    assert fetched(github, 7) == (WITH_PARENT, [note])


def test_a_stack_that_is_gone_leaves_the_pull_request_alone_and_says_so(github):
    text, (note,) = fetched(github, 8)
    assert text == OWN
    assert "without the parents that it may need, since gh/ada/108/orig cannot be had" in note


@pytest.mark.parametrize(
    ("after", "status", "message", "cause"),
    [
        (0, 404, "Not Found", "no such pull request"),
        (0, 200, "Welcome", "did not answer as GitHub's API does"),
        (1, 403, "API rate limit exceeded", "with its ghstack parents: GitHub's rate limit is used up"),
        (1, 406, "The diff is too large", "with its ghstack parents: GitHub answered 406: The diff is too"),
        (1, 502, "Bad Gateway", "with its ghstack parents: GitHub answered 502"),
    ],
)
def test_a_refusal_or_a_failure_never_drops_the_parents(github, after, status, message, cause):
    github.answer_next(status, {"message": message}, after=after)
    with pytest.raises(CompilewatchError, match=cause):
        fetched(github, 7)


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
