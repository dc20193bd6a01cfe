import pytest

from compilewatch_common.errors import BadFile
from compilewatch_common.files import decode

TEXT = "# Zoë's “repro”, ±1 €\nx = 1\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [("", "utf-8"), ("\ufeff", "utf-8"), ("\ufeff", "utf-16-le"), ("\ufeff", "utf-16-be"), ("", "cp1252")],
)
def test_every_way_to_save_a_text_gives_that_text(mark, encoding, ending):
    assert decode((mark + TEXT.replace("\n", ending)).encode(encoding), "a.py") == TEXT


@pytest.mark.parametrize(
    "data",
    [TEXT.encode("utf-16-le"), TEXT.encode("utf-16")[:-1], TEXT.encode("utf-32"), b"\x81\x8d"],
    ids=["no mark", "cut short", "utf-32", "no encoding"],
)
def test_other_bytes_are_refused_with_the_remedy(data):
    with pytest.raises(BadFile, match=r"a\.py: .*save it as UTF-8"):
        decode(data, "a.py")
