import pytest

from compilewatch_worker.explaining.spelling import statement
from compilewatch_worker.explaining.tape import Step


@pytest.mark.parametrize(
    ("operator", "callee", "code"),
    [
        ("expand", ".expand", "y = x.expand([1, 4])"),
        ("expand.default", "torch.ops.aten.expand.default", "y = torch.ops.aten.expand.default(x, [1, 4])"),
        ("roll", ".roll", "y = x.roll([7, 4])"),
    ],
)
def test_a_changed_size_reaches_the_arguments_that_are_sizes(operator, callee, code):
    facts = {"keywords": {}, "reads": {}, "unpacks": False, "writes": [], "grad": False, "autocast": None}
    step = Step(operator=operator, callee=callee, arguments=["$0", "[7, 4]"], makes=[1], **facts)
    assert statement(step, {0: "x", 1: "y"}, lambda size: str({7: 1}.get(size, size))) == code
