import pytest

from compilewatch_common.errors import NotFound
from compilewatch_common.references import pick_bugs
from compilewatch_server.store.references import find_bugs, get_bug
from tests.support.factories import write_bug

URL = "github.com/pytorch/pytorch/issues/183370"
SPELLINGS = [
    *("pt183370", " PT183370 ", "pt183370.py", "https://watch.example/bugs/pt183370?page=2#runs"),
    *(
        URL,
        f"https://{URL}",
        f"http://www.{URL}/",
        f"<https://{URL}#issuecomment-1>",
        f"https://{URL.title()}.",
    ),
    *("183370", "#183370", "issue 183370", "Issue #183370", "pytorch#183370", "PyTorch/pytorch#183370"),
]


def test_a_bug_is_found_however_it_is_named(service):
    write_bug(service, "pt183370", upstream="pytorch/pytorch#183370")
    write_bug(service, "other", upstream="pytorch/vision#183370")
    write_bug(service, "longer", upstream="pytorch/pytorch#1183370")
    with service.database.read() as session:
        for text in SPELLINGS:
            assert (find_bugs(session, text), get_bug(session, text).id) == (["pt183370"], "pt183370"), text
        assert find_bugs(session, "pytorch/vision#183370") == ["other"]
        for text in ("", "%", "18337", "pytorch/audio#183370", "9" * 5000):
            assert find_bugs(session, text) == [], text
        with pytest.raises(NotFound, match="no bug here tracks pytorch/pytorch#7"):
            get_bug(session, "issue 7")


def test_an_id_outranks_an_issue_and_an_issue_may_have_several_bugs():
    bugs = {"7": None, "a": "pytorch/pytorch#7", "b": "pytorch/pytorch#7", "c": "pytorch/vision#8"}
    assert [pick_bugs(text, bugs) for text in ("7", "#7", "#8")] == [["7"], ["a", "b"], ["c"]]
