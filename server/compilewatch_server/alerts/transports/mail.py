"""Email, through the operator's SMTP server."""

import contextlib
import smtplib
import ssl
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage

from email_validator import EmailNotValidError, validate_email

from compilewatch_common.errors import CompilewatchError, Conflict
from compilewatch_server.alerts.guard import Guard
from compilewatch_server.alerts.transports.base import (
    DeliveryError,
    OutgoingMessage,
    PermanentDeliveryError,
    Transport,
    no_public_url,
    with_public_links,
)

# At the usual 78 columns, a long unsubscribe link is folded into encoded words, which no client follows.
_WIRE = policy.SMTP.clone(max_line_length=998)
_LOGIN_REQUIRED = 530


class MailTransport(Transport):
    at_once = 8
    is_operators_choice = True

    @property
    def is_configured(self) -> bool:
        return bool(self._settings.smtp.host)

    def parse(self, target: str) -> str:
        if not self.is_configured:
            raise Conflict(
                "this server cannot send email, as its operator has not set alerts.smtp.host; "
                "the Atom feed at /feed.atom needs no sign-up"
            )
        if problem := no_public_url(self._all_settings.site):
            raise Conflict(f"this server cannot send email: {problem}")
        return self.spelling(target)

    def spelling(self, target: str) -> str:
        try:
            address = validate_email(target, check_deliverability=False, allow_smtputf8=False).ascii_email
        except EmailNotValidError as error:
            raise CompilewatchError(f"that is not an email address: {str(error).rstrip('.')}") from None
        if not address or "=?" in address:  # A header would decode it into anything at all.
            raise CompilewatchError("that is not an email address")
        return address.lower()

    def _send(self, message: OutgoingMessage, guard: Guard) -> None:
        smtp = self._settings.smtp
        message = message._replace(body=with_public_links(message.body, self._all_settings.site))
        try:
            with contextlib.closing(self._connect()) as client:
                if smtp.security == "starttls":
                    client.starttls(context=ssl.create_default_context())
                if smtp.username:
                    client.login(smtp.username, smtp.password.get_secret_value())
                client.sendmail(smtp.sender, [message.target], self._mail(message).as_bytes(policy=_WIRE))
                with contextlib.suppress(OSError):
                    client.quit()
        except smtplib.SMTPRecipientsRefused as error:
            raise _refusal(error.recipients[message.target][0], "the address") from error
        except smtplib.SMTPDataError as error:
            raise _refusal(error.smtp_code, "the message") from error
        except smtplib.SMTPResponseException as error:
            # Our login or sender was refused, which the operator can mend in time for a later attempt.
            raise DeliveryError(
                f"the mail server answered {error.smtp_code} ({type(error).__name__})"
            ) from error

    def _connect(self) -> smtplib.SMTP:
        smtp, timeout = self._settings.smtp, self._settings.timeout
        name = smtp.sender.partition("@")[2]
        if smtp.security == "tls":
            return smtplib.SMTP_SSL(
                smtp.host, smtp.port, name, timeout=timeout, context=ssl.create_default_context()
            )
        return smtplib.SMTP(smtp.host, smtp.port, name, timeout=timeout)

    def _mail(self, message: OutgoingMessage) -> EmailMessage:
        sender = Address("compilewatch", addr_spec=self._settings.smtp.sender)
        mail = EmailMessage()
        mail["From"], mail["To"], mail["Subject"] = sender, message.target, message.subject
        mail["Date"], mail["Message-ID"] = message.created_at, f"<{message.id}@{sender.domain}>"
        mail["Auto-Submitted"], mail["X-Compilewatch-Type"] = "auto-generated", message.type
        if message.subscriber_key:
            mail["List-Unsubscribe"] = f"<{self._all_settings.site}/unsubscribe/{message.subscriber_key}>"
            mail["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
        mail.set_content(message.body, cte="quoted-printable")
        return mail


def _refusal(code: int, what: str) -> DeliveryError:
    kind = PermanentDeliveryError if code >= 500 and code != _LOGIN_REQUIRED else DeliveryError
    return kind(f"the mail server refused {what} with {code}")
