"""Who may subscribe to what. The API and the form share this."""

import contextlib
from collections.abc import Iterator

from fastapi import HTTPException, Request

from compilewatch_server.alerts import subscriptions
from compilewatch_server.alerts.allowances import TooMany
from compilewatch_server.db.models.alerts import SubscriptionRow
from compilewatch_server.web.admission import client_of
from compilewatch_server.web.context import WebContext
from compilewatch_server.web.dependencies import check_token

CHECK_YOUR_MAIL = (
    "A link to confirm is on its way to that address, unless it has been sent too many today. "
    "No alert is sent until it is confirmed."
)


def admit(
    request: Request, context: WebContext, token: str, wanted: subscriptions.Wanted
) -> tuple[SubscriptionRow, bool] | None:
    """The subscription and whether it is new, or None for a visitor."""
    with limited():
        if not token and wanted.transport == "email" and wanted.topic != "quiet":
            subscriptions.sign_up(context.database, context.settings, wanted, client_of(request))
            return None
        owner = check_token(context, token, "operator" if wanted.topic == "quiet" else "subscriptions")
        return subscriptions.subscribe(context.database, context.settings, wanted, owner)


@contextlib.contextmanager
def limited() -> Iterator[None]:
    try:
        yield
    except TooMany as error:
        raise HTTPException(429, str(error), {"Retry-After": str(error.seconds)}) from error
