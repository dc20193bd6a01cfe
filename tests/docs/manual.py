"""Reads the manual's Markdown."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def prose(page):
    """Returns a page's text without its blocks of code."""
    return re.sub(r"^(`{3,}).*?^\1$", "", page.read_text(), flags=re.M | re.S)


def sections(page):
    """Returns the text under each heading, up to the next heading of any level."""
    _, *parts = re.split(r"^#+ (.+)$", prose(page), flags=re.M)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def first_column(text):
    """Returns whatever is written as code in the first column of the text's tables."""
    cells = re.findall(r"^\| (.+?) \|", text, re.M)
    return {code for cell in cells for code in re.findall(r"`(.+?)`", cell)}
