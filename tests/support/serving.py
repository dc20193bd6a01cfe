"""What the stand-ins that speak HTTP share."""

import threading
from http.server import ThreadingHTTPServer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # With the default of five, a busy machine refuses some of a burst of requests.


class Served:
    """Answers on a free port while it is entered. A handler finds it as `self.server.owner`."""

    def __init__(self, handler, host="127.0.0.1"):
        self._server = _Server((host, 0), handler)
        self._server.owner = self
        self.port = self._server.server_port

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
