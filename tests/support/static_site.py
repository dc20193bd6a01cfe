"""A plain file server, and ways to hold a published site against the server that it stands for."""

import contextlib
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from bs4 import BeautifulSoup

SUBFOLDER = "team/tracker"


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def file_server(root):
    """Serve a folder, and yield the address of its subfolder `SUBFOLDER`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{SUBFOLDER}"
        server.shutdown()


def crawl(folder, url):
    """Follow every link from the front page. Return the pages reached, and the addresses that fail."""
    waiting, pages, dead = [f"{url}/"], set(), set()
    while waiting:
        address = waiting.pop()
        name = unquote(address.removeprefix(f"{url}/"))
        path = folder / name / "index.html" if address.endswith("/") else folder / name
        if not (address.startswith(f"{url}/") and path.is_file()):
            dead.add(address)
        elif path.suffix == ".html" and name not in pages:
            pages.add(name)
            text = path.read_text()
            dead.update(
                [f"a form that posts, on {address}"] * bool(re.search(r'<form[^>]*method="post"', text))
            )
            for link in re.findall(r'<\w+\b[^>]*? (?:href|src|action)="([^"]*)"', text):
                target = urldefrag(urljoin(address, link)).url.partition("?")[0]
                waiting += [target] if urlsplit(target).netloc == urlsplit(url).netloc else []
    return pages, dead


SERVER_ONLY = "#subscribe, #bisect, #activity, .hint, .cancel, .withheld, time, script"
"""The parts of a page that a site words differently or lacks, or that depend on the clock."""


def said(html):
    """Return the words of a page's main part."""
    main = BeautifulSoup(html, "html.parser").main
    for element in main.select(SERVER_ONLY):
        element.extract()
    return " ".join(main.get_text().split())


# Both sides are parsed by the browser, and written out with the site's addresses.
_MARKUP = """async ([root, served, ignored]) => {
  const { addressOf } = await import(`${root}/static/address.js`);
  const markup = (page, resolve) => {
    const main = page.querySelector("main").cloneNode(true);
    main.querySelectorAll(ignored).forEach((each) => each.remove());
    main.querySelectorAll(".chart").forEach((each) => each.replaceWith(each.ariaLabel));
    main.querySelectorAll(".views, .badge, #cause").forEach((each) => each.remove());
    for (const name of ["href", "action"]) {
      for (const each of main.querySelectorAll(`[${name}]`)) {
        const address = new URL(resolve(each.getAttribute(name)), location.href);
        address.searchParams.sort();
        // `addressOf` is for pages, and ends a download's address with a slash too.
        each.setAttribute(name, address.href.replace(/(?<=\\.(py|gz))\\/$/, ""));
      }
    }
    return [page.title, ...main.innerHTML.replace(/\\s+/g, " ").split(/(?=<)/).map((tag) => tag.trim())];
  };
  const theirs = new DOMParser().parseFromString(served, "text/html");
  const onSite = (link) => (link.startsWith("/") ? addressOf(link) : link);
  return [markup(document, (link) => link), markup(theirs, onSite)];
}"""


def visit(page, url, address):
    """Open the site's page for one of the server's addresses, and wait until its view is shown."""
    path, _, query = address.partition("?")
    page.goto(f"{url}{path.rstrip('/')}/{'?' * bool(query)}{query}")
    page.wait_for_selector("main:not([hidden])")


def both_markups(page, url, client, address):
    """Return the title and the tags of a view, as the site shows it and as the server does."""
    visit(page, url, address)
    return page.evaluate(_MARKUP, [url, client.get(address).text, SERVER_ONLY])
