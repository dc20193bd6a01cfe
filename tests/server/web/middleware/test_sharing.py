"""Crowds: one page is rendered once for those waiting, and the health check waits for none of them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from starlette.responses import PlainTextResponse

from compilewatch_server.web.dependencies import MAX_READERS, Reader
from compilewatch_server.web.middleware.headers import whole_response
from compilewatch_server.web.middleware.sharing import SharedPages


def test_waiting_clients_share_a_rendering_that_began_after_they_asked():
    renderings, bodies = [], []

    async def crowd():
        go_on = anyio.Event()

        async def page(scope, receive, send):
            renderings.append(scope["query_string"])
            number = len(renderings)
            await go_on.wait()
            await PlainTextResponse(str(number))(scope, receive, send)

        async def ask(app, query):
            scope = {"type": "http", "method": "GET", "path": "/", "query_string": query, "headers": []}
            bodies.append((query, (await whole_response(app, scope, None)).body))

        app = SharedPages(page)
        async with anyio.create_task_group() as clients:
            for query in (b"a", b"b", *[b"a"] * 20):
                clients.start_soon(ask, app, query)
                await anyio.wait_all_tasks_blocked()
            go_on.set()

    with ThreadPoolExecutor() as threads:  # Playwright may hold this thread's event loop.
        threads.submit(anyio.run, crowd).result()
    assert renderings == [b"a", b"b", b"a"]
    assert sorted(bodies) == [(b"a", b"1"), *[(b"a", b"3")] * 20, (b"b", b"2")]


@pytest.mark.database("sqlite")
def test_the_health_check_does_not_queue_behind_pages(client):
    entered, go_on = threading.Semaphore(0), threading.Event()

    @client.app.get("/api/v1/slow")
    def slow(session: Reader) -> None:
        entered.release()
        go_on.wait()

    with client, ThreadPoolExecutor(MAX_READERS + 1) as threads:
        for _ in range(MAX_READERS):
            threads.submit(client.get, "/api/v1/slow")
            entered.acquire()
        try:
            assert threads.submit(client.get, "/healthz").result(timeout=120).status_code == 200
        finally:
            go_on.set()
