"""The address guard. Every connection here is to a server of our own, on loopback."""

import contextlib
import json
from ipaddress import ip_address, ip_network

import pytest
import uvicorn
from hypothesis import HealthCheck, given
from hypothesis import settings as tuned
from hypothesis import strategies as st
from urllib3.util.connection import HAS_IPV6

from compilewatch_common.errors import CompilewatchError
from compilewatch_server.alerts.guard import is_allowed
from compilewatch_server.alerts.transports import TRANSPORTS
from compilewatch_server.alerts.transports.chat import SCHEMES
from tests.server.alerts.story import begin, change, deliver, deliveries
from tests.support.receivers import WebhookReceiver

pytestmark = pytest.mark.database("sqlite")
both_ways = pytest.mark.parametrize("scheme", ["http", "mmost"])

PRIVATE = """0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.1.1 172.16.0.1 192.0.0.192 192.168.1.1 198.18.0.1
224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::ffff:127.0.0.1 ::ffff:100.64.0.1 ::10.1.2.3 64:ff9b::10.1.2.3
64:ff9b:1::1 2001::1 2001:db8::1 2002:a01:203::1 fc00::1 fe80::1%lo fec0::1 ff0e::1""".split()
PUBLIC = "93.184.215.14 172.32.0.1 2a00:1:2::3 ::ffff:93.184.215.14 64:ff9b::93.184.215.14".split()


def test_which_addresses_are_public():
    assert [each for each in PRIVATE + PUBLIC if is_allowed(ip_address(each))] == PUBLIC
    allowed = [each for each in PRIVATE if is_allowed(ip_address(each), [ip_network("10.0.0.0/8")])]
    assert allowed == ["10.1.2.3", "64:ff9b::10.1.2.3"]


@pytest.fixture
def inside(hook):
    """A server that the operator has not allowed. `hook` stands for a public one."""
    with WebhookReceiver("127.0.0.2") as receiver:
        yield receiver
        assert receiver.requests == []


@pytest.fixture
def attempt(service, client, bearer, hook):
    """Sends a test to a target, and returns its error."""

    def send(target):
        transport = "webhook" if target.startswith("http:") else "chat"
        made = hook.subscribe(client, bearer, transport=transport, target=target)
        client.post(f"/api/v1/subscriptions/{made['id']}/test", headers=bearer)
        deliver(service)
        return deliveries(service)[-1].error

    return send


@both_ways
@pytest.mark.parametrize("address", ["127.0.0.2", "::ffff:127.0.0.2"])
def test_a_name_for_a_private_address_is_refused(names, inside, attempt, scheme, address):
    names["inside.example"] = [address]
    error = attempt(f"{scheme}://inside.example:{inside.port}/hook")
    assert "not public" in error or (":" in address and not HAS_IPV6)


@both_ways
def test_a_name_that_changes_its_answer_is_checked_each_time(names, hook, inside, attempt, scheme):
    names["turncoat.example"] = ["127.0.0.1", "127.0.0.2"]
    assert attempt(f"{scheme}://turncoat.example:{hook.port}/hook") is None
    assert "not public" in attempt(f"{scheme}://turncoat.example:{inside.port}/hook")
    assert len(hook.requests) == 1


@both_ways
def test_redirects_and_proxies_are_not_used(hook, inside, attempt, monkeypatch, scheme):
    hook.answers = [(307, {"location": inside.url})]
    with WebhookReceiver() as proxy:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
        monkeypatch.setenv("no_proxy", "unused.example")
        assert "307" in attempt(hook.url.replace("http", scheme))
    assert (len(hook.requests), proxy.requests) == (1, [])


def test_a_refusal_is_not_retried(service, client, bearer, names, hook, inside):
    names["inside.example"] = ["127.0.0.2"]
    begin(service)
    hook.subscribe(client, bearer, target=f"http://inside.example:{inside.port}/")
    change(service)
    deliver(service)
    assert [(row.state, row.attempts) for row in deliveries(service)] == [("failed", 1)]


def test_every_chat_service_is_behind_the_guard(names, configure, attempt):
    """With nothing allowed, each is stopped before it connects."""
    configure(allow_networks=[])
    names["*"] = ["127.0.0.2"]
    word = "a" * 32
    targets = {
        "slack": "T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
        "discord": f"4174216298/{word}",
        "tgram": f"123456789:{word}/12345",
        "gchat": "space/key/token",
        "workflows": f"chat.example:443/{word}/{word}",
        "zulip": f"bot@team/{word}",
        **dict.fromkeys(["mmost", "mmosts", "ntfy", "ntfys", "json", "jsons"], f"chat.example/{word}"),
        **dict.fromkeys(["rocket", "rockets"], f"{word}/{word}@chat.example"),
    }
    errors = {scheme: attempt(f"{scheme}://{targets[scheme]}") for scheme in SCHEMES}
    assert {scheme: error for scheme, error in errors.items() if "not public" not in error} == {}


def test_targets_that_are_refused_at_once(client, bearer, caplog):
    uvicorn.Config(client.app)  # It sets up logging.
    refused = {
        "webhook": [
            "http://127.0.0.2/",
            "http://2130706434/",
            "http://[::ffff:7f00:2]/",
            "file:///x",
            "http://",
        ],
        "chat": [
            "mmost://127.0.0.2/hook",
            "mailto://user:password@mail.example",
            "https://chat.example/hook",
            "mmost://chat.example/hook?verify=no",
            "mmost://chat.example/hook?to=a;template=x",
            "mmost://chat.example/hook?%74emplate=x",
            "mmost://chat.example/hook mailto://mail.example",
            "discord://4174216298/word?template=x",
        ],
    }
    for transport, targets in refused.items():
        for target in targets:
            wanted = {"transport": transport, "target": target}
            assert client.post("/api/v1/subscriptions", json=wanted, headers=bearer).status_code == 422, (
                target
            )
    assert "chat.example" not in caplog.text
    native = {"transport": "chat", "target": "https://discord.com/api/webhooks/4174216298/word"}
    assert client.post("/api/v1/subscriptions", json=native, headers=bearer).status_code == 201


def test_chat_gets_the_alert_with_mentions_inert(service, client, bearer, hook):
    begin(service, title="@channel <!here> [safe](http://elsewhere.example)")
    hook.subscribe(client, bearer, transport="chat", target=hook.url.replace("http", "mmost"))
    change(service)
    deliver(service)
    text = json.loads(hook.requests[0].body)["text"]
    assert "bug regressed in 2.2.0" in text
    assert "compilewatch check bug.py --torch 2.2.0" in text
    assert "channel" in text
    assert not any(markup in text for markup in ("@channel", "<!here>", "]("))


PIECES = st.sampled_from(
    [*"/:@?=&#%[]\\.-é", "%00", "%ff", "a" * 32, "9" * 30, "chat.example", "mode=", "to="]
)


@tuned(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(scheme=st.sampled_from([*SCHEMES, "https"]), rest=st.lists(PIECES, max_size=10).map("".join))
def test_any_target_is_taken_or_refused_in_words(service, configure, scheme, rest):
    configure(smtp={"host": "127.0.0.1", "sender": "watch@example.org"})
    for name, target in (("chat", f"{scheme}://{rest}"), ("webhook", f"https://{rest}"), ("email", rest)):
        transport = TRANSPORTS[name](service.database, service.settings)
        with contextlib.suppress(CompilewatchError):
            parsed = transport.parse(target)
            assert transport.parse(parsed) == parsed
