import difflib
import random
import re
import subprocess

import pytest

from compilewatch_common.patches import MAX_PATCH_BYTES, BadPatch, read_patch
from tests.support.patches import LOWERING, diff

OLD = "".join(f"line {number}\n" + "\n" * (number % 3 == 0) for number in range(30))
NEW = OLD.replace("line 4\n", "line four\n").replace("line 20\n", "line 20\nmore\n")
PATCH = diff(LOWERING, OLD, NEW)


def applied(patch, files=None):
    files = {LOWERING: OLD} if files is None else files
    found = read_patch(patch).apply(lambda path: files[path].encode() if path in files else None)
    return {path: None if content is None else content.decode() for path, content in found.items()}


@pytest.mark.parametrize(
    "saved",
    [
        PATCH,
        "\ufeff" + PATCH.replace("\n", "\r\n"),
        PATCH.replace("\n \n", "\n\n").rstrip("\n"),
        f"From 1a2b Mon Sep 17 00:00:00 2001\nSubject: [PATCH] Mend it\n\n---\n 1 file changed\n\n{PATCH}-- \n2.39.5\n\n",
        PATCH.replace("a/torch", "torch").replace("b/torch", "torch"),
        PATCH.partition("\n")[2].replace(f"a/{LOWERING}", f"/v/site-packages/{LOWERING}.orig\t2026-01-01"),
        re.sub(r"(?m)^(\+.*)$", "\x1b[32m\\1\x1b[m", PATCH),
    ],
    ids=["clean", "windows", "stripped", "mail", "no prefix", "diff -u", "coloured"],
)
def test_a_patch_applies_however_it_was_saved(saved):
    assert applied(saved) == {LOWERING: NEW}


@pytest.mark.parametrize("seed", range(40))
def test_any_edit_applies_even_where_the_build_has_more_lines_above(seed):
    chance = random.Random(seed)
    lines = [
        each
        for line in OLD.splitlines(True)
        for each in chance.choices([[line], [], [line, "new\n"]], [9, 1, 1])[0]
    ]
    new, above = "".join(lines) + "end\n", "above\n" * chance.randrange(40)
    assert applied(diff(LOWERING, OLD, new), {LOWERING: above + OLD}) == {LOWERING: above + new}


def test_files_are_added_removed_and_renamed_and_a_header_goes_where_the_wheel_has_it():
    patch = (
        "diff --git a/torch/new.py b/torch/new.py\nnew file mode 100644\n--- /dev/null\n+++ b/torch/new.py\n@@ -0,0 +1 @@\n+x\n"
        "diff --git a/torch/old.py b/torch/old.py\ndeleted file mode 100644\n--- a/torch/old.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-y\n"
        "diff --git a/torch/a.py b/torch/b.py\nsimilarity index 100%\nrename from torch/a.py\nrename to torch/b.py\n"
    ) + diff("c10/util/Half.h", "one\n", "two\n")
    header = "torch/include/c10/util/Half.h"
    assert applied(patch, {"torch/old.py": "y\n", "torch/a.py": "z\n", header: "one\n"}) == {
        "torch/new.py": "x\n",
        "torch/old.py": None,
        "torch/a.py": None,
        "torch/b.py": "z\n",
        header: "two\n",
    }
    assert read_patch(patch).notes == [
        "torch's own libraries were built without the changes to c10/util/Half.h."
    ]


def test_tests_and_docs_are_passed_over_with_a_note():
    others = ("test/cpp/api/a.cpp", "docs/source/b.rst", ".github/workflows/c.yml", "tools/torch/d.py")
    patch = PATCH + "".join(diff(path, "one\n", "two\n") for path in others)
    assert applied(patch) == {LOWERING: NEW}
    assert read_patch(patch).notes == [f"Passed over, since torch does not run them: {', '.join(others)}."]


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        (
            PATCH + diff("aten/src/ATen/native/Pad.cpp", "a\n", "b\n"),
            "needs a C.. build, since it changes aten/",
        ),
        (diff("aten/src/ATen/native/native_functions.yaml", "a\n", "b\n"), "needs a C.. build"),
        (diff("test/test_torch.py", "a\n", "b\n"), "changes no file that torch runs"),
        (diff("torch/../../outside.py", "a\n", "b\n"), "changes no file that torch runs"),
        ("import torch\n", "this is no patch"),
        (PATCH[:-30], "damaged or cut short"),
        ("x" * (MAX_PATCH_BYTES + 1), "larger than the limit"),
        (diff("torch/absent.py", "a\n", "b\n"), "this build has no file torch/absent.py"),
        (PATCH.replace("line 19", "line nineteen"), "line 2. of torch/_inductor/lowering.py does not match"),
        (diff(LOWERING, NEW, OLD), "is in this build already"),
        (diff(LOWERING, OLD.removesuffix("line 29\n"), OLD), "is in this build already"),
    ],
    ids=range(11),
)
def test_what_cannot_be_tried_is_refused_with_its_cause(patch, cause):
    with pytest.raises(BadPatch, match=cause):
        applied(patch)


def plain(old_name, new_name=None, old=OLD, new=NEW):
    return "".join(
        difflib.unified_diff(old.splitlines(True), new.splitlines(True), old_name, new_name or old_name)
    )


@pytest.mark.parametrize(
    "names",
    [
        [f"/home/me/test/pytorch/{LOWERING}"],
        [f"/home/me/torch/pytorch/{LOWERING}"],
        [f"/home/me/torch/{LOWERING}"],
        [f"test/pytorch/{LOWERING}"],
        [f"a/third_party/pytorch/{LOWERING}", f"b/third_party/pytorch/{LOWERING}"],
        [f"/tools/old/{LOWERING}", f"/tools/new/{LOWERING}"],
        [LOWERING, "/tmp/lowering.py"],
        ["torch.orig/_inductor/lowering.py", LOWERING],
        ["a/_inductor/lowering.py", "b/_inductor/lowering.py"],
        ["old/_inductor/lowering.py", "new/_inductor/lowering.py"],
        ["./_inductor/lowering.py.orig", "./_inductor/lowering.py"],
    ],
    ids=str,
)
def test_a_path_may_start_above_torch_or_inside_it(names):
    assert applied(plain(*names)) == {LOWERING: NEW}


@pytest.mark.parametrize("clone", ["", "/home/me/torch/", "/home/me/test/pytorch/"])
def test_all_files_of_a_patch_lie_in_one_clone(clone):
    others = ["test/functorch/dim/test_a.py", "mypy_plugins/b.py"]
    patch = "".join(plain(clone + path) for path in [LOWERING, *others])
    assert applied(patch) == {LOWERING: NEW}
    assert read_patch(patch).notes == [f"Passed over, since torch does not run them: {', '.join(others)}."]


@pytest.mark.parametrize("header", ["c10/util/Half.h", "ATen/functorch/Macros.h", "torch/csrc/utils.h"])
def test_a_header_may_be_named_where_the_wheel_has_it(header):
    path = f"torch/include/{header}"
    assert applied(plain(f"/v/site-packages/{path}"), {path: OLD}) == {path: NEW}


@pytest.mark.parametrize("zone", ["UTC", "EST5"])
def test_diff_of_two_folders_adds_and_deletes_files(tmp_path, zone):
    before = {LOWERING: OLD, "torch/old.py": "y\n", "torch/filled.py": "", "torch/emptied.py": "z\n"}
    after = {LOWERING: NEW, "torch/new.py": "x\n", "torch/filled.py": "w\n", "torch/emptied.py": ""}
    for side, files in {"a": before, "b": after | {"torch/__pycache__/new.pyc": "\0"}}.items():
        for path, text in files.items():
            (tmp_path / side / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / side / path).write_text(text)
    command = ["env", f"TZ={zone}", "diff", "-ruN", "a", "b"]
    patch = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert applied(patch, before) == after | {"torch/old.py": None}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("lowering.py", "does not make clear where in torch lowering.py lies.* no file torch/lowering.py"),
        ("/home/me/torch/pytorch/test/test_a.py", "does not make clear where in torch /home/me/"),
        ("/home/me/test/pytorch/aten/src/Pad.cpp", "needs a C.. build, since it changes aten/src/Pad.cpp"),
        ("csrc/Module.cpp", "needs a C.. build, since it changes torch/csrc/Module.cpp"),
    ],
)
def test_a_path_that_leads_nowhere_is_refused_with_its_cause(name, cause):
    with pytest.raises(BadPatch, match=cause):
        applied(plain(name))
