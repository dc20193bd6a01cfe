import ssl
import subprocess

import pytest
import requests

from compilewatch_common.http import Api
from tests.support.processes import free_port
from tests.support.receivers import WebhookReceiver


def test_a_login_in_netrc_does_not_replace_the_token(tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password mine\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with WebhookReceiver() as server, Api(f"{server.url}/", 30, "token\n") as api:
        server.answers = [(301, {"location": "/moved"})]
        api.get("/a")
    asked = [(request.path, request.headers["authorization"]) for request in server.requests]
    assert asked == [("/hook/a", "Bearer token"), ("/moved", "Bearer token")]


@pytest.mark.parametrize(("exempt", "counts"), [("", (1, 0)), ("127.0.0.1", (0, 1))])
def test_proxy_variables_are_heeded(monkeypatch, exempt, counts):
    with WebhookReceiver() as proxy, WebhookReceiver() as server:
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.setenv("no_proxy", exempt)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        Api(server.url, 30).get("/a")
    assert (len(proxy.requests), len(server.requests)) == counts


def test_a_certificate_is_trusted_once_ssl_cert_file_names_it(tmp_path, monkeypatch):
    certificate, key = tmp_path / "server.pem", tmp_path / "server.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test".split()
    named = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*command, *named], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with WebhookReceiver(tls=tls) as server:
        with pytest.raises(requests.ConnectionError, match="certificate verify failed"):
            Api(server.url, 30).get("/a")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        assert Api(server.url, 30).get("/a").status_code == 200


def test_a_failure_names_its_own_root_cause():
    try:
        raise LookupError("an earlier trouble")
    except LookupError:
        with pytest.raises(requests.ConnectionError, match=r"^\[Errno \d+\] Connection refused$"):
            Api(f"http://127.0.0.1:{free_port()}", 30).get("/a")
