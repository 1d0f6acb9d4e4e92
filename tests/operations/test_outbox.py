"""No one message keeps the others from their destination."""

import json
from datetime import timedelta

import pytest

from recon.desk import outbox
from tests.channels.fakes.server import Answer


@pytest.fixture
def post(office):
    def put(destination, *types):
        with office.desk.change() as journal:
            for type_ in types:
                journal.post(destination, type_, {"type": type_})

    return put


def refuse(fake, type_, status):
    """Returns the types that it takes."""
    taken = []

    def answer(seen):
        if (given := json.loads(seen.body)["type"]) == type_:
            return Answer({}, status)
        taken.append(given)
        return Answer({})

    fake.answer = answer
    return taken


def deliver(office, times=1, minutes=30):
    delivered = []
    for _ in range(times):
        office.now += timedelta(minutes=minutes)
        delivered.append(outbox.deliver(office.desk)[0])
    return delivered


@pytest.mark.parametrize(("status", "odd"), [(413, 3), (500, 1)])
def test_messages_that_always_fail_are_set_aside_and_not_lost(office, post, status, odd):
    taken = refuse(office.pager, "odd", status)
    post("webhook", *["odd"] * odd, "first", "second")
    assert (deliver(office, 6), taken) == ([0, 0, 0, 0, 0, 2], ["first", "second"])
    taken = refuse(office.pager, None, status)
    assert (deliver(office, 2), taken) == ([odd, 0], ["odd"] * odd)


def test_a_destination_that_is_down_costs_two_tries_a_cycle_and_loses_nothing(office, post):
    office.pager.answers = [Answer({}, 503)]
    post("webhook", *"abcdefgh")
    deliver(office, 20)
    assert len(office.pager.requests) == 5 + 2 * 15
    office.pager.answers = [{}]
    assert deliver(office, 2) == [8, 0]


@pytest.mark.parametrize(
    ("status", "tries_before", "early", "late"),
    [(422, 0, "hold_set", "hold_lifted"), (500, 6, "hold_lifted", "hold_set")],
)
def test_a_hold_that_was_overtaken_is_never_told(office, post, status, tries_before, early, late):
    before = refuse(office.endpoint, early, status)
    post("merchant acme/wechat/CNY", early)
    deliver(office, tries_before)
    post("merchant acme/wechat/CNY", late, "refund_made")
    deliver(office, 6)
    after = refuse(office.endpoint, None, status)
    assert (before, deliver(office), after) == ([late, "refund_made"], [0], [])


def test_an_alert_is_given_up_in_the_end_and_a_merchants_event_never(office, post, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_TRIES", 7)
    for fake, destination in ((office.pager, "webhook"), (office.endpoint, "merchant acme/wechat/CNY")):
        refuse(fake, "odd", 400)
        post(destination, "odd")
    deliver(office, 9)
    assert (len(office.pager.requests), len(office.endpoint.requests)) == (7, 9)


def test_a_chat_that_is_no_longer_configured_is_no_longer_waited_for(office, post):
    post("apprise OLD_CHAT_URL", "difference")
    assert [outbox.deliver(office.desk) for _ in range(2)] == [(1, []), (0, [])]
