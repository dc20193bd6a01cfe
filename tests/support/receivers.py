"""A real webhook receiver and a real SMTP server, on loopback ports.

with WebhookReceiver() as hook, Mailbox() as mail:
    config = hook.config + mail.config  # TOML; or `alerts=hook.settings | mail.settings`
    hook.subscribe(client, bearer, bug="pt1")  # any httpx client whose base URL is the server
    mail.subscribe(client, "reader@example.org")  # waits for the mail, and confirms
    hook.digests, mail.digests
"""

import contextlib
import email
import email.policy
import re
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler

from aiosmtpd.controller import Controller
from standardwebhooks import Webhook, WebhookVerificationError

from tests.support.processes import eventually, free_port
from tests.support.serving import Served


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes
    status: int | None = None
    payload: dict | None = None


class WebhookReceiver(Served):
    """`answers` holds `(status, headers)` for the next requests, or functions that take the handler."""

    config = '[alerts]\nallow_networks = ["127.0.0.1/32"]\n'

    def __init__(self, host="127.0.0.1", tls=None):
        self.settings = {"allow_networks": [f"{host}/32"]}
        self.secret = None
        self.requests = []
        self.answers = []
        super().__init__(_Handler, host)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}/hook"

    def subscribe(self, client, bearer, **filters):
        wanted = {"transport": "webhook", "target": self.url} | filters
        response = client.post("/api/v1/subscriptions", json=wanted, headers=bearer)
        assert response.status_code in (200, 201), response.text
        self.secret = response.json()["secret"]
        return response.json()

    @property
    def payloads(self):
        """Of every accepted request, repeats included. A wrong signature raises."""
        accepted = [request for request in self.requests if request.status == 200]
        for request in accepted:
            request.payload = request.payload or Webhook(self.secret).verify(request.body, request.headers)
        return [request.payload for request in accepted]

    @property
    def digests(self):
        """Each has `channel`, `build`, `follow_up` and `changes`."""
        return [payload["data"] for payload in self.payloads if payload["type"] == "digest"]

    @property
    def ids(self):
        return [request.headers["webhook-id"] for request in self.requests]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server.owner
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        answer = receiver.answers.pop(0) if receiver.answers else (200, {})
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Received(self.path, headers, body, None if callable(answer) else answer[0])
        # A signature is good for five minutes, and a test may take longer. A wrong one raises when read.
        with contextlib.suppress(WebhookVerificationError):
            request.payload = receiver.secret and Webhook(receiver.secret).verify(body, headers)
        receiver.requests.append(request)
        if callable(answer):
            answer(self)
            return
        self.send_response(answer[0])
        for name, value in (answer[1] | {"content-length": "0"}).items():
            self.send_header(name, value)
        self.end_headers()

    do_GET = do_POST

    def log_message(self, *_):
        pass


class Mailbox:
    """`refusals` holds SMTP replies for the next recipients. `options` go to aiosmtpd."""

    def __init__(self, **options):
        self.messages = []
        self.recipients = []
        self.refusals = []
        port = free_port()
        smtp = {"host": "127.0.0.1", "port": port, "security": "none", "sender": "watch@example.org"}
        self.settings = {"smtp": smtp}
        self.config = "[alerts.smtp]\n" + "".join(f"{key} = {value!r}\n" for key, value in smtp.items())
        self._controller = Controller(
            self, "127.0.0.1", port, server_hostname="localhost", ready_timeout=60, **options
        )

    def __enter__(self):
        self._controller.start()
        return self

    def __exit__(self, *_):
        self._controller.stop()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.refusals:
            return self.refusals.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.recipients += envelope.rcpt_tos
        self.messages.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    def subscribe(self, client, address="reader@example.org", deliver=lambda: None, **filters):
        """Give `deliver` where no background loop sends the confirmation."""
        known = len(self.messages)
        wanted = {"transport": "email", "target": address} | filters
        response = client.post("/api/v1/subscriptions", json=wanted)
        assert response.status_code == 202, response.text
        deliver()
        path = eventually(lambda: next(filter(None, (link(m, "confirm") for m in self.messages[known:])), ""))
        assert client.post(path, follow_redirects=True).status_code == 200

    @property
    def digests(self):
        return [message for message in self.messages if message["X-Compilewatch-Type"] == "digest"]


def link(message, folder):
    """The path of the mail's link into `confirm`, `subscriptions` or `unsubscribe`."""
    found = re.search(rf"/{folder}/[\w-]+", message.get_content())
    return found and found[0]
