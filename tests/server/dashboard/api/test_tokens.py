import pytest
from typer.testing import CliRunner

from compilewatch.main import app
from compilewatch_common.errors import CompilewatchError
from compilewatch_server.store import tokens

pytestmark = pytest.mark.database("sqlite")

WRITES = {
    "bugs": ("DELETE", "/api/v1/bugs/absent"),
    "bisections": ("DELETE", "/api/v1/bisections/1"),
    "subscriptions": ("DELETE", "/api/v1/subscriptions/1"),
    "worker": ("POST", "/api/v1/fleet/results"),
}


def test_a_token_can_do_what_its_scopes_say(service, client):
    def command(*arguments):
        return CliRunner().invoke(app, ["token", *arguments, "--data", str(service.settings.data)])

    def allowed(token):
        headers = {"Authorization": f"Bearer {token.strip()}"}
        answers = {scope: client.request(*call, headers=headers) for scope, call in WRITES.items()}
        return " ".join(scope for scope, answer in answers.items() if answer.status_code not in (401, 403))

    usual = command("create", "usual").stdout
    assert allowed(usual) == "bugs bisections subscriptions"
    assert allowed(command("create", "boss", "--scope", "operator").stdout) == allowed(usual)
    two = command("create", "two", "--scope", "worker", "--scope", "bisections").stdout
    assert allowed(two) == "bisections worker"
    refusal = client.delete("/api/v1/bugs/absent", headers={"Authorization": f"Bearer {two.strip()}"})
    assert (refusal.status_code, "`bugs`" in refusal.json()["detail"]) == (403, True)
    assert "UTC\tbisections worker\n" in command("list").stdout
    assert not any(usual.strip().encode() in f.read_bytes() for f in service.settings.data.glob("*.db*"))
    command("revoke", "usual")
    assert allowed(usual) == ""


def test_an_unusable_name_or_scope_makes_no_token(service):
    with service.database.write() as session:
        for name, scopes in [("a", ["root"]), ("a", []), (" ", ["bugs"]), ("a\udcff", ["bugs"])]:
            with pytest.raises(CompilewatchError):
                tokens.create(session, name, scopes)
        assert tokens.every(session) == []
