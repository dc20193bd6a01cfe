"""Webhooks, signed as the Standard Webhooks specification says."""

import base64
import secrets

import requests
from pydantic import HttpUrl, ValidationError
from standardwebhooks import Webhook

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.alerts.guard import Guard
from compilewatch_server.alerts.transports.base import OutgoingMessage, Transport, check_status
from compilewatch_server.db.models import now


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


class WebhookTransport(Transport):
    def spelling(self, target: str) -> str:
        try:
            url = HttpUrl(target.partition("#")[0])
        except ValidationError:
            raise CompilewatchError("a webhook's target must be an http or https URL") from None
        self._refuse_private(url.host or "")
        return str(url)

    def _send(self, message: OutgoingMessage, guard: Guard) -> None:
        moment = now()
        signatures = (Webhook(secret).sign(message.id, moment, message.body) for secret in message.secrets)
        headers = {
            "content-type": "application/json",
            "user-agent": "compilewatch",
            "webhook-id": message.id,
            "webhook-timestamp": str(int(moment.timestamp())),
        }
        if message.secrets:
            headers["webhook-signature"] = " ".join(signatures)
        body, timeout = message.body.encode(), self._settings.timeout
        with requests.post(message.target, body, headers=headers, timeout=timeout, stream=True) as response:
            check_status(response)
