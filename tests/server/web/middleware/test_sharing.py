"""Crowds: one page is rendered once for those waiting, and the health check waits for none of them."""

import threading
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from starlette.responses import PlainTextResponse

from compilewatch_server.web.dependencies import MAX_READERS, Reader
from compilewatch_server.web.middleware.headers import whole_response
from compilewatch_server.web.middleware.sharing import RENDERINGS_AT_ONCE, SharedPages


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


def test_a_crowd_of_pages_takes_turns_and_holds_up_nothing_else():
    begun, before_any_ended = [], []
    pages = [f"/bugs/{number}" for number in range(RENDERINGS_AT_ONCE + 3)]

    async def crowd():
        go_on = anyio.Event()

        async def page(scope, receive, send):
            begun.append(scope["path"])
            await go_on.wait()
            await PlainTextResponse("")(scope, receive, send)

        app = SharedPages(page)
        async with anyio.create_task_group() as clients:
            for path in (*pages, "/healthz", "/api/v1/bugs"):
                scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": []}
                clients.start_soon(whole_response, app, scope, None)
                await anyio.wait_all_tasks_blocked()
            before_any_ended.extend(begun)
            go_on.set()

    with ThreadPoolExecutor() as threads:
        threads.submit(anyio.run, crowd).result()
    assert before_any_ended == [*pages[:RENDERINGS_AT_ONCE], "/healthz", "/api/v1/bugs"]
    assert begun[len(before_any_ended) :] == pages[RENDERINGS_AT_ONCE:]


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
