"""The torch version that a report was made on."""

import re

from packaging.version import InvalidVersion, Version

_VERSION = r"v?([12]\.\d{1,2}(?:\.\d{1,2})?(?:(?:a|b|rc)\d{1,3})?(?:\.dev\d{8})?(?:\+\w[\w.]{0,40})?)(?!\d)"
_IN_ORDER_OF_TRUST = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"\b(?:py)?torch(?: version|\.__version__)[\s:=*`'\"|]{{1,8}}{_VERSION}",
        rf"(?<![\w-])torch==?{_VERSION}",
        rf"^[#* ]{{0,8}}Versions?[*: ]{{0,4}}\n[\s`'*-]{{0,12}}(?:(?:py)?torch[\s:=`-]{{1,4}})?{_VERSION}",
        rf"\b(?:fails|failing|broken|crashes) (?:on|in|with|since) (?:(?:py)?torch )?{_VERSION}",
        rf"\b(?:on|in|with|since) (?:(?:py)?torch )?{_VERSION},? it (?:fails|crashes)",
        rf"(?<![\w/-])(?:py)?torch[ :=*`|(-]{{1,6}}(?:nightly[ (`]{{1,3}})?{_VERSION}",
        rf"(?<![\w.])(?=\d\.\d+\.\d+(?:\.dev\d{{8}}|a0\+git|\+c[pu])){_VERSION}",
    )
]


def reported_version(text: str) -> str | None:
    """Find the report's PEP 440 version, as written. "main", "nightly" and links name none."""
    for pattern in _IN_ORDER_OF_TRUST:
        for match in pattern.finditer(text):
            version = match[1].rstrip("._")
            try:
                Version(version)
            except InvalidVersion:
                continue
            return version
    return None
