import pytest

from compilewatch_common.exposure import Features, likely_bugs


def features(operators, dtypes="float32", code=""):
    return Features.of(operators.split(), dtypes.split(), code)


def meets(model, cause):
    return bool(likely_bugs(model, {"bug": cause}))


def test_a_model_must_have_every_operator_of_the_cause():
    cause = features("any full isclose where")
    assert meets(features("any full isclose where linear"), cause)
    assert not meets(features("any full where linear"), cause)
    assert not meets(features("isclose full where"), cause)


def test_an_operator_stands_for_its_twins_in_other_dimensions():
    assert meets(features("avg_pool2d"), features("avg_pool1d"))


def test_a_dtype_is_needed_unless_it_is_a_default():
    assert not meets(features("amin"), features("amin", "uint8"))
    assert meets(features("amin", "uint8 float32"), features("amin", "uint8"))
    assert meets(features("std", "bfloat16"), features("std", "float32 int64"))


@pytest.mark.parametrize(
    ("needed", "given"),
    [
        ("y.backward()", "torch.autograd.grad(y, x)"),
        ("torch.compile(f, dynamic=True)", "torch._dynamo.mark_dynamic(x, 0)"),
        (
            "chosen = {'max_autotune': True}\ntorch.compile(f, options=chosen)",
            "torch.compile(f, mode='max-autotune')",
        ),
        (
            "torch.compile(f, options={'fallback_random': True})",
            "torch._inductor.config.fallback_random = True",
        ),
        ("torch.compile(f, mode='reduce-overhead')", "torch.compile(g, mode='reduce-overhead')"),
    ],
)
def test_an_option_is_needed_however_it_is_spelt(needed, given):
    cause = features("split", code=needed)
    assert meets(features("split", code=given), cause)
    assert not meets(features("split"), cause)


def test_a_mode_is_needed_where_it_can_be_seen_and_named_where_it_cannot():
    causes = {"bug": features("interpolate", code="F.interpolate(x, mode='area')")}

    def unseen(code):
        return [match.unseen for match in likely_bugs(features("interpolate", code=code), causes)]

    assert unseen("F.interpolate(y, mode='area')") == [[]]
    assert unseen("F.interpolate(y, mode='bicubic')") == []
    assert unseen("library.Model()") == [["mode=area"]]


@pytest.mark.parametrize(
    ("cause", "is_listed"),
    [
        (features("add mul"), False),
        (features("linear", "float16 float32", "y.backward()"), False),
        (features("", "uint8"), False),
        (features("add", "uint8"), True),
        (features("dropout", code="torch._inductor.config.fallback_random = True"), True),
    ],
)
def test_everyday_operators_count_only_with_a_rare_dtype_or_a_setting(cause, is_listed):
    assert meets(cause, cause) == is_listed


def test_a_call_outside_the_graph_counts_only_for_a_cause_that_has_no_graph():
    model = features("cos", code="torch.func.jacfwd(f)(x).std()")
    assert meets(model, features("cos jacfwd", dtypes=""))
    assert not meets(model, features("std"))


def test_the_list_is_never_cut_and_has_the_rarest_operator_first():
    causes = {f"usual{number}": features("cumsum") for number in range(20)} | {"z": features("cumsum ldexp")}
    found = likely_bugs(features("cumsum ldexp"), causes)
    assert (len(found), found[0].bug) == (21, "z")
