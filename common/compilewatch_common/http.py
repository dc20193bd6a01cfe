"""Makes requests to one HTTP API: GitHub's, or a compilewatch server's."""

import os
import sys
from typing import Any

import requests


class Api(requests.Session):
    """A session with an address, a timeout and a token. It heeds proxy variables, but not `.netrc`."""

    def __init__(self, address: str, timeout: float, token: str | None = None) -> None:
        super().__init__()
        self.address, self._timeout = address.rstrip("/"), timeout
        self.trust_env = False  # A login from `.netrc` would replace the token.
        self.proxies = requests.utils.get_environ_proxies(address)
        self.verify = os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR") or True
        if token:
            self.headers["Authorization"] = f"Bearer {token.strip()}"

    def request(self, method: str, url: str, **options: Any) -> requests.Response:  # type: ignore[override]
        """Send a request to a path or a whole URL. A failure names only its root cause."""
        whole = self.address + url if url.startswith("/") else url
        earlier = sys.exception()
        try:
            return super().request(method, whole, timeout=self._timeout, **options)
        except (OSError, ValueError) as error:
            cause: BaseException = error
            while cause.__context__ and cause.__context__ is not earlier:
                cause = cause.__context__
            raise requests.ConnectionError(str(cause)) from error
