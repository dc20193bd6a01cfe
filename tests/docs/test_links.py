import re

import pytest

from tests.docs.manual import DOCS, PAGES, ROOT, prose, sections


def links(page):
    """Returns the file and the anchor of each link that stays inside the repository."""
    targets = [each for each in re.findall(r"\]\((.+?)\)", prose(page)) if "://" not in each]
    parts = [each.partition("#") for each in targets]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    """Returns the anchors that GitHub makes of a page's headings."""
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in sections(page)}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    index = DOCS / "README.md"
    assert set(PAGES) - {file for file, _ in links(index)} == {index, ROOT / "README.md"}
