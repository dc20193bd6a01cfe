"""Turns the server's links into links between files. A link whose target is not on the site is taken out.

Pages are rendered with the server's addresses, and this is done last, when it is known what found room.
`web/static/address.js` does the same for what a browser renders.
"""

import base64
import gzip
import html
import re
from collections.abc import Container
from functools import cache
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from compilewatch_server.publishing.files import SiteFiles, compress, feed_file, page_file

NOT_FOUND_PAGE = "/404.html"
_DOCUMENTS = {"/docs": "/api"}
"""The server's API viewer needs a server. A page that describes the files stands in for it."""

# Users' text cannot match these, since every `<` in it is escaped.
_LINK = re.compile(rb'(<(?:a|link|script|img|form)\b[^>]*?) (href|src|action)="(/[^"]*)"')
_ANSWER_LINK = re.compile(rb'<a href="(/api/[^"]*)">[^<]*</a>')
_CHART = re.compile(rb'<script type="application/json">([^<]*)</script>')
_PACKED_CHART = re.compile(rb'(?<=<script type="application/gzip">)[^<]*')
_RUN_ID = re.compile(rb'(?<=[\[,:])"([0-9a-f]{32})"')


def with_packed_charts(page: bytes) -> bytes:
    """Compress a page's charts, which are most of its size once a history is long."""

    def packed(chart: re.Match[bytes]) -> bytes:
        return b'<script type="application/gzip">%b</script>' % base64.b64encode(compress(chart[1]))

    return _CHART.sub(packed, page)


def link_pages(files: SiteFiles, url: str) -> None:
    """Rewrite every page's links."""
    target = cache(lambda address: _target(files, html.unescape(address.decode())))

    def relinked(page: bytes, root: str) -> bytes:
        def link(found: re.Match[bytes]) -> bytes:
            address = target(found[3])
            return (
                found[1]
                if address is None
                else b'%b %b="%b%b"' % (found[1], found[2], root.encode(), address)
            )

        return _LINK.sub(link, _ANSWER_LINK.sub(lambda found: found[0] if target(found[1]) else b"", page))

    for name in files.names:
        if name.endswith("/index.html"):
            files.write(name, relinked(files.read(name), "../" * (name.count("/") - 1) or "./"))
    # A host shows this one at any address.
    files.write(NOT_FOUND_PAGE, relinked(files.read(NOT_FOUND_PAGE), html.escape(f"{urlsplit(url).path}/")))


def _target(files: SiteFiles, address: str) -> bytes | None:
    """Return the site's address for one of the server's, from the site's root. None if it has none."""
    _, _, path, query, fragment = urlsplit(address)
    path, given = _DOCUMENTS.get(path) or unquote(path), dict(parse_qsl(query))
    if path == "/feed.atom" and given:
        path = feed_file(*given.popitem())
    if revision := given.pop("revision", None):
        path += f"/{revision}"
    if page_file(path) in files:
        place = quote(page_file(path).removesuffix("index.html")) + f"?{urlencode(given)}" * bool(given)
    elif name := next((each for each in (path, f"{path}.json") if each in files), None):
        place = quote(name)
    else:
        return None
    return html.escape(place[1:] + f"#{fragment}" * bool(fragment)).encode()


def forget_runs(files: SiteFiles, kept: Container[str]) -> None:
    """Blank the ids of the runs that have no page, in charts and in the data that browsers render."""

    def repacked(content: bytes) -> bytes:
        blanked = _RUN_ID.sub(
            lambda run: run[0] if run[1].decode() in kept else b'""', gzip.decompress(content)
        )
        return compress(blanked)

    def chart(found: re.Match[bytes]) -> bytes:
        return base64.b64encode(repacked(base64.b64decode(found[0])))

    for name in files.names:
        if name.startswith("/data/"):
            files.write(name, repacked(files.read(name)))
        elif name.startswith("/bugs/") and name.endswith("/index.html"):
            files.write(name, _PACKED_CHART.sub(chart, files.read(name)))
