"""Deliveries over TLS, with a certificate of our own."""

import ssl
import subprocess

import pytest
from aiosmtpd.smtp import AuthResult

from tests.server.alerts.story import begin, change, deliver, deliveries, skip_waits
from tests.support.receivers import Mailbox, WebhookReceiver

pytestmark = pytest.mark.database("sqlite")


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test".split()
    named = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", path.with_suffix(".key"), "-out", path]
    subprocess.run([*command, *named], check=True, capture_output=True)
    return path


@pytest.fixture
def tls(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    return context


def test_a_webhook_goes_only_to_a_trusted_certificate(
    service, client, bearer, configure, certificate, tls, monkeypatch
):
    begin(service)
    with WebhookReceiver(tls=tls) as hook:
        configure(**hook.settings)
        hook.subscribe(client, bearer)
        change(service)
        deliver(service)
        assert (hook.requests, deliveries(service)[0].error) == ([], "the connection failed (SSLError)")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        skip_waits(service)
        deliver(service)
        assert len(hook.digests) == 1


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_with_a_login(service, client, configure, certificate, tls, monkeypatch, security):
    def check(server, session, envelope, mechanism, login):
        return AuthResult(success=(login.login, login.password) == (b"watch", b"right"), handled=False)

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    # aiosmtpd counts only STARTTLS as TLS.
    options = (
        {"tls_context": tls} if security == "starttls" else {"ssl_context": tls, "auth_require_tls": False}
    )
    with Mailbox(authenticator=check, **options) as mail:
        smtp = mail.settings["smtp"] | {"security": security, "username": "watch"}
        configure(smtp=smtp | {"password": "wrong"})
        client.post("/api/v1/subscriptions", json={"transport": "email", "target": "reader@example.org"})
        deliver(service)
        assert (deliveries(service)[0].state, "535" in deliveries(service)[0].error) == ("pending", True)
        configure(smtp=smtp | {"password": "right"})
        skip_waits(service)
        deliver(service)
        assert mail.recipients == ["reader@example.org"]
