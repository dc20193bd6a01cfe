import pytest

from compilewatch_common.bugs import Metadata
from compilewatch_common.signatures import Failure, exception_signature, is_reported, same_failure


def test_noise_is_removed():
    frames = [("/x/torch/_inductor/ir.py", "realize"), ("/x/torch/_dynamo/exc.py", "unimplemented")]
    one = exception_signature("KeyError", "buf12 at 0x7f3a in /tmp/a/b.py has size 64, add_3\nhint", frames)
    assert one == "KeyError at _inductor/ir.py:realize: bufN at ADDRESS in PATH has size N, add"
    assert one == exception_signature("KeyError", "buf7 at 0x55 in /var/c/d.py has size 8, add_10", frames)


def test_a_cpp_failure_is_known_by_the_compilers_message():
    message = "C++ compile error\n\n/t/a.cpp:3:1: error: \u2018tmp4\u2019 was not declared"
    assert exception_signature("CppCompileError", message) == "CppCompileError: 'tmpN' was not declared"


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("AssertionError at a.py:check", "AssertionError at moved/b.py:check: now with words", True),
        ("AssertionError at a.py:check", "AssertionError at a.py:lower", False),
        (
            "TypeError: cannot unpack this tuple",
            "TypeError at a.py:f: cannot unpack this tuple. Try a list",
            True,
        ),
        (
            "AssertionError: unexpected group in fused nodes",
            "RuntimeError: unexpected group in fused nodes",
            True,
        ),
        ("RuntimeError at a.py:run: shape mismatch", "RuntimeError at a.py:run: unknown dtype", False),
        ("KeyError: size", "KeyError: size is wrong for this stride layout", False),
        (
            "CppCompileError at a.py:load: no matching function",
            "CppCompileError at a.py:load: redeclared",
            False,
        ),
    ],
)
def test_rewording_is_tolerated_and_another_failure_is_not(one, other, same):
    assert same_failure(Failure("error", one), Failure("error", other)) is same
    assert same_failure(Failure("error", other), Failure("error", one)) is same


@pytest.mark.parametrize(
    ("kind", "reported", "failure", "expected"),
    [
        ("error", "AssertionError", ("error", "AssertionError at a.py:f"), True),
        ("error", "AssertionError", ("error", "AssertionError at a.py:f: something else entirely"), False),
        ("error", "IndexError", ("error", "IndexError at a.py:f: list index out of range"), True),
        (
            "error",
            "AssertionError: bad group: (8, 7) != 56",
            ("error", "AssertionError at c.py:f: bad group: (N, N) != N"),
            True,
        ),
        ("error", None, ("wrong", "value of output in call 1"), False),
        ("wrong", None, ("wrong", "value of output in call 1"), True),
        ("wrong", "dtype", ("wrong", "value of output in call 1"), False),
        ("crash", "SIGSEGV", ("crash", "SIGABRT"), True),
        ("crash", "SIGFPE", ("crash", "SIGSEGV"), False),
    ],
)
def test_the_reported_failure_is_told_from_others(kind, reported, failure, expected):
    assert is_reported(Failure(*failure), Metadata(reported_kind=kind, reported_error=reported)) is expected


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("'NoneType' object has no attribute 'size'", "'NoneType' object has no attribute 'node'", False),
        ("'Tensor' object has no attribute 'node'", "'FakeTensor' object has no attribute 'node'", True),
        ("name 'math' is not defined", "name 'inf' is not defined", False),
    ],
)
def test_missing_names_are_told_apart_by_the_name(one, other, is_same):
    failures = (Failure("error", f"AttributeError: {text}") for text in (one, other))
    assert same_failure(*failures) == is_same


def test_tritons_errors_are_told_apart_by_what_follows_the_quoted_kernel():
    quoted = "at 7:11:\ndef kernel(x):\n    y = {0} + 1\n        ^\nNameError('{0} is not defined')"
    one, other = (
        exception_signature("CompilationError", quoted.format(name)) for name in ("rindex", "XBLOCK")
    )
    assert one == "CompilationError: NameError('rindex is not defined')"
    assert not same_failure(Failure("error", one), Failure("error", other))


def test_a_generated_module_that_does_not_import_is_known_by_why_not():
    message = "Failed to import /tmp/cache/5m/c5.py\nSyntaxError: unterminated string literal"
    assert (
        exception_signature("RuntimeError", message)
        == "RuntimeError: SyntaxError: unterminated string literal"
    )


def test_a_reported_name_matches_whatever_its_generated_number():
    reported = Metadata(reported_error="NameError: name 'kernel_0' is not defined")
    assert is_reported(
        Failure("error", exception_signature("NameError", "name 'kernel_3' is not defined")), reported
    )


@pytest.mark.parametrize(("kind", "expected"), [("missing_error", True), ("error", False)])
def test_a_gpus_assert_stands_for_the_refusal_that_the_cpu_words(kind, expected):
    reported = Metadata(reported_kind=kind, reported_error="IndexError: index out of range in self")
    failure = Failure(kind, "AcceleratorError: CUDA error: device-side assert triggered")
    assert is_reported(failure, reported) is expected


def test_an_environment_in_a_folder_named_torch_does_not_make_every_frame_torchs():
    packages = "/opt/torch/venv/lib/python3.12/site-packages"
    frames = [(f"{packages}/torch/_inductor/ir.py", "realize"), (f"{packages}/triton/compiler.py", "make_ir")]
    frames.append(("/opt/torch/data/scratch/a/repro.py", "f"))
    assert exception_signature("KeyError", "", frames) == "KeyError at _inductor/ir.py:realize"
