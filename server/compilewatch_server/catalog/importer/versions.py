"""The torch version on which a report says that its repro fails."""

import re
from itertools import pairwise

from packaging.version import InvalidVersion, Version

from compilewatch_server.catalog.importer.wording import phrases, says_it_fails, says_it_works

_VERSION = r"v?([12]\.\d{1,2}(?:\.\d{1,2})?(?:(?:a|b|rc)\d{1,3})?(?:\.dev\d{8})?(?:\+\w[\w.]{0,40})?)(?!\d)"
_IN_ORDER_OF_TRUST = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"\b(?:py)?torch(?: version|\.__version__)[\s:=*`'\"|]{{1,8}}{_VERSION}",
        rf"(?<![\w-])torch==?{_VERSION}",
        rf"^[#* ]{{0,8}}Versions?[*: ]{{0,4}}\n[\s`'*-]{{0,12}}(?:(?:py)?torch[\s:=`-]{{0,4}})?{_VERSION}",
        rf"\b(?:fails|failing|broken|crashes) (?:on|in|with|since) (?:(?:py)?torch )?{_VERSION}",
        rf"\b(?:on|in|with|since) (?:(?:py)?torch )?{_VERSION},? it (?:fails|crashes)",
        rf"(?<![\w/-])(?:py)?torch[ :=*`|(-]{{0,6}}(?:nightly[ (`]{{1,3}})?{_VERSION}",
        rf"(?<![\w.])(?=\d\.\d+\.\d+(?:\.dev\d{{8}}|a0\+git|\+c[pu])){_VERSION}",
    )
]
_ANY_VERSION = re.compile(rf"(?<![\d.]){_VERSION}")
# A comma or an "and" within a list of versions ends no clause.
_CLAUSE_END = phrases(
    r"[.;!?](?!\w)|\n|\b(?:but|while|whereas|however)\b"
    rf"|(?:,|\band\b)(?! (?:and )?(?:(?:py)?torch ?)?(?>{_VERSION})(?! (?!and|or|but)\w)| (?:it|this) )"
)
_WAS_SOUND = phrases(r"\b(worked|passed|good|(no|without)( any| an?)? (graph.?break|recompil|warning)\w*)\b")
# What works only in some way says nothing of the version.
_ONLY_IN_A_WAY = phrases(r"eager|\b(cpu|cuda|gpu|backend|if|when|unless|only|should|without)\b|around|expect")


def reported_version(text: str) -> str | None:
    """Find the report's PEP 440 version, as written, passing over those that are said to work.

    "main", "nightly" and links name none.
    """
    working = _working_versions(text)
    for pattern in _IN_ORDER_OF_TRUST:
        for match in pattern.finditer(text):
            written = match[1].rstrip("._")
            if (version := _parsed(written)) and working.isdisjoint((version, Version(version.public))):
                return written
    return None


def _working_versions(text: str) -> set[Version]:
    """List the versions that some clause says work, and none says fail."""
    working, failing = set[Version](), set[Version]()
    ends = [0, *(match.end() for match in _CLAUSE_END.finditer(text)), len(text)]
    for start, end in pairwise(ends):
        named = {version for each in _ANY_VERSION.findall(text[start:end]) if (version := _parsed(each))}
        if not named:
            continue
        clause = _WAS_SOUND.sub("works", _ANY_VERSION.sub("", text[start:end]))
        if says_it_fails(clause):
            failing |= named
        elif says_it_works(clause) and not _ONLY_IN_A_WAY.search(clause):
            working |= named
    return working - failing


def _parsed(written: str) -> Version | None:
    try:
        return Version(written.rstrip("._"))
    except InvalidVersion:
        return None
