"""What holds for every API. Stripe stands in for them all."""

import gzip
import socket
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from recon.channels import http
from recon.model.errors import RefusedError, UnreachableError, UsageError
from tests.channels.calling import WINDOW, at, records
from tests.channels.fakes import Answer, FakeStripe, Scripted
from tests.channels.fakes.stripe import KEY


@pytest.fixture
def stripe(serve):
    fake = serve(FakeStripe())
    fake.charge("A", 100, at(5))
    return fake


FAULTS = ["hang", "cut", "drip", "drip headers", 408, 429, 500, 503, Answer(b"<html>"), Answer(b"[" * 9999)]
FAULTS += [
    Answer(b"[" * 99 + b"]" * 99),
    Answer(b"\xff\x00x"),
    Answer(b"no", 200, {"Content-Encoding": "gzip"}),
]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_costs_one_more_request(stripe, client, fault):
    stripe.misbehave(fault)
    assert len(records(client(stripe, timeout_seconds=0.4))) == 1
    assert len(stripe.pages) == 2


@pytest.mark.parametrize("fault", ["hang", "drip", "drip headers"])
def test_a_server_that_never_finishes_cannot_hold_a_run(stripe, client, fault):
    stripe.misbehave(fault, times=9)
    started = time.monotonic()
    with pytest.raises(UnreachableError, match=r"in time \(timeout_seconds = 0.1\) \(4 attempts\)"):
        client(stripe, timeout_seconds=0.1).page(WINDOW, None)
    assert time.monotonic() - started < 3


def test_a_reply_that_was_given_up_is_no_longer_read(stripe, client):
    earlier = set(threading.enumerate())
    stripe.misbehave("drip")
    client(stripe, timeout_seconds=0.2).page(WINDOW, None)
    for thread in set(threading.enumerate()) - earlier:
        if thread.name == "recon-transfer":
            thread.join(2)
            assert not thread.is_alive()


@pytest.mark.parametrize(("status", "least"), [(500, [0.5, 1, 2]), (429, [2, 4, 8])])
def test_retries_are_few_and_ever_further_apart(stripe, client, pauses, status, least):
    stripe.misbehave(Answer(status=status, headers={"Retry-After": "soon"}), times=9)
    with pytest.raises(UnreachableError, match=f"HTTP {status}"):
        client(stripe).page(WINDOW, None)
    assert len(stripe.pages) == 4
    assert all(low <= pause <= 1.25 * low for low, pause in zip(least, pauses, strict=True))


def test_retry_after_is_obeyed_as_seconds_or_as_a_date(stripe, client, pauses):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=40), usegmt=True)
    stripe.misbehave(Answer(status=429, headers={"Retry-After": 17}))
    stripe.misbehave(Answer(status=503, headers={"Retry-After": date}), at=2)
    client(stripe).page(WINDOW, None)
    assert pauses == [17, pytest.approx(39, abs=4)]


def test_a_long_retry_after_is_neither_slept_nor_cut_short(stripe, client, pauses):
    stripe.misbehave(Answer(status=429, headers={"Retry-After": 3600}))
    with pytest.raises(UnreachableError, match="wait 3600 seconds"):
        client(stripe).page(WINDOW, None)
    assert (len(stripe.pages), pauses) == (1, [])


def test_stripes_advice_on_retrying_outranks_the_status(stripe, client):
    stripe.misbehave(Answer(status=400, headers={"Stripe-Should-Retry": "true"}))
    stripe.misbehave(Answer(status=500, headers={"Stripe-Should-Retry": "false"}), at=2)
    with pytest.raises(UnreachableError, match="not to be retried"):
        client(stripe).page(WINDOW, None)
    assert len(stripe.pages) == 2


def test_connections_to_one_host_share_its_rate_limit(stripe, client, pauses):
    for _ in range(3):
        client(stripe, requests_per_second=0.01).page(WINDOW, None)
    assert pauses == pytest.approx([100, 200], abs=5)


def test_a_refused_connection_says_so(stripe, client):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(UnreachableError, match="Connection refused"):
            client(stripe, base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}").page(WINDOW, None)


def test_a_reply_is_limited_by_its_unpacked_size(stripe, client):
    packed = gzip.compress(b" " * (http.MAX_REPLY_BYTES + 1), 1)
    stripe.misbehave(Answer(packed, headers={"Content-Encoding": "gzip"}))
    with pytest.raises(RefusedError, match="more than 32 MiB"):
        client(stripe).page(WINDOW, None)


def test_a_redirect_is_not_followed(stripe, serve, client):
    other = serve(Scripted({}))
    stripe.misbehave(Answer(status=307, headers={"Location": other.url}))
    with pytest.raises(RefusedError, match="redirects are not followed"):
        client(stripe).page(WINDOW, None)
    assert other.requests == []


def test_neither_netrc_nor_a_proxy_touches_a_call_on_loopback(stripe, serve, client, tmp_path, monkeypatch):
    proxy = serve(Scripted({}))
    (tmp_path / "netrc").write_text("default login someone password else")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "other.example")
    assert len(records(client(stripe))) == 1
    assert proxy.requests == []


def test_a_wrong_key_is_refused_at_once_and_not_repeated(stripe, client, monkeypatch, reported):
    monkeypatch.setenv("STRIPE_KEY", "rk_test_wrong")
    with pytest.raises(RefusedError, match=r"HTTP 401.*Invalid API Key") as refusal:
        client(stripe).page(WINDOW, None)
    assert len(stripe.pages) == 1
    assert "rk_test_wrong" not in reported(refusal.value)


@pytest.mark.parametrize("value", ["", f"{KEY}\nmore", f"{KEY}钥"])
def test_a_key_that_is_unset_or_malformed_is_a_usage_error(stripe, client, monkeypatch, reported, value):
    monkeypatch.setenv("STRIPE_KEY", value)
    with pytest.raises(UsageError, match="STRIPE_KEY") as error:
        client(stripe)
    assert KEY not in reported(error.value)
