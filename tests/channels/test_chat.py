import json

import pytest
from apprise import Apprise

from recon.channels import chat
from recon.model.errors import UnreachableError, UsageError
from tests.channels.fakes import Answer, Scripted

TOKEN = "t0ps3cret"


@pytest.fixture
def notify(monkeypatch):
    def send(*urls, is_urgent=False):
        monkeypatch.setenv("ALERT_URL", " ".join(urls))
        chat.notify("ALERT_URL", "Late bill", "账单 <b> is late", is_urgent)

    return send


def address(server):
    return f"{server.url.replace('http', 'json')}/{TOKEN}"


@pytest.mark.parametrize(("is_urgent", "level"), [(False, "warning"), (True, "failure")])
def test_a_message_reaches_every_url_as_plain_text(serve, notify, reported, is_urgent, level):
    servers = [serve(Scripted({})) for _ in range(2)]
    notify(*map(address, servers), is_urgent=is_urgent)
    for server in servers:
        (sent,) = [json.loads(seen.body) for seen in server.requests]
        assert (sent["title"], sent["message"], sent["type"]) == ("Late bill", "账单 <b> is late", level)
    assert TOKEN not in reported()


@pytest.mark.parametrize("fault", [Answer({"error": TOKEN}, 500), "lose request"])
def test_one_failed_service_fails_the_message_without_telling_its_url(serve, notify, reported, fault):
    good, bad = serve(Scripted({})), serve(Scripted({}))
    bad.misbehave(fault)
    with pytest.raises(UnreachableError, match="ALERT_URL") as error:
        notify(address(bad), address(good))
    assert len(good.requests) == 1
    assert TOKEN not in reported(error.value)


def test_a_redirect_is_not_followed(serve, notify):
    other = serve(Scripted({}))
    with pytest.raises(UnreachableError):
        notify(address(serve(Scripted(Answer(b"", 307, {"Location": other.url})))))
    assert other.requests == []


@pytest.mark.parametrize("url", ["", TOKEN, f"nothing://{TOKEN}"])
def test_a_bad_url_is_a_usage_error(notify, reported, url):
    with pytest.raises(UsageError, match="ALERT_URL") as error:
        notify(url)
    assert TOKEN not in reported(error.value)


def test_one_bad_url_stops_the_message_to_all(serve, notify):
    server = serve(Scripted({}))
    with pytest.raises(UsageError):
        notify(address(server), "nothing://x")
    assert server.requests == []


@pytest.mark.parametrize(
    "url",
    [
        "mailtos://user:password@example.com?to=finance@example.com",
        "slack://T00000000/B00000000/abcdefghijklmnopqrstuvwx",
        "dingtalk://SEC0123456789@0123456789abcdef",
        "wecombot://01234567-89ab-cdef-0123-456789abcdef",
        "feishu://01234567-89ab-cdef-0123-456789abcdef",
    ],
)
def test_apprise_knows_the_documented_services(url):
    assert Apprise.instantiate(url) is not None
