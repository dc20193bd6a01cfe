"""The ways of delivering a message."""

from compilewatch_server.alerts.transports.base import Transport
from compilewatch_server.alerts.transports.chat import ChatTransport
from compilewatch_server.alerts.transports.github import CommentTransport
from compilewatch_server.alerts.transports.mail import MailTransport
from compilewatch_server.alerts.transports.webhook import WebhookTransport
from compilewatch_server.db.models.alerts import TransportName

TRANSPORTS: dict[TransportName, type[Transport]] = {
    "webhook": WebhookTransport,
    "email": MailTransport,
    "chat": ChatTransport,
    "github": CommentTransport,
}
