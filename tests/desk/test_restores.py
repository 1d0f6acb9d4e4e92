"""A restored workspace repeats nothing, at a shop that does not deduplicate and at a channel."""

import json

import pytest

from recon.desk import approvals
from recon.store import backup, restore
from tests.channels.fakes.server import Answer
from tests.desk.office import CLOSED, PAID, UNPAID

SETTLED = {"seconds": 331}


@pytest.fixture
def back_up(office, tmp_path, monkeypatch):
    """Gives the function that loses all that has happened since, and lets only keys tell what was done."""

    def back_up():
        records = [dict(record) for record in office.endpoint.records]
        backup.make(office.shop.root, tmp_path / "saved", office.now)

        def go_back():
            monkeypatch.delenv("RECON_DATABASE_URL", raising=False)  # The old store is still there.
            (office.shop.root / "var").rename(tmp_path / "lost")
            office.endpoint.records = records
            restore.restore(backup.Backup.open(tmp_path / "saved"), office.shop.root, office.now)
            office.start()

        return go_back

    return back_up


@pytest.mark.parametrize("fault", [None, "delay", "lose request"])
def test_an_automatic_booking_is_made_once_whatever_became_of_its_request(office, back_up, fault):
    office.enable()
    office.reconcile([PAID], [UNPAID])
    go_back = back_up()
    office.endpoint.misbehave(fault)
    office.work()
    go_back()
    office.work()
    office.endpoint.deliver_delayed()
    office.work(**SETTLED)
    assert (office.effects, office.action.state) == (["book_payment"], "done")


@pytest.mark.parametrize("first_was", ["unasked", "approved", "sent"])
def test_a_fix_that_was_approved_again_after_the_backup_is_found_under_its_later_key(
    office, back_up, first_was
):
    office.reconcile([], [PAID])
    go_back = back_up() if first_was == "unasked" else None
    office.sign_twice()
    go_back = go_back or (back_up() if first_was == "approved" else None)
    office.endpoint.misbehave("lose request")
    office.work()
    go_back = go_back or back_up()
    office.endpoint.misbehave(Answer({"error": "not now"}, 409), at=2)
    office.work(**SETTLED)
    office.sign_twice()
    office.work()
    go_back()
    if first_was == "unasked":
        office.sign_twice()
    office.work(**SETTLED)
    assert (office.effects, office.action.state, office.action.attempt) == (["reverse_record"], "done", 2)


def test_a_refund_is_not_made_again_and_the_merchant_hears_of_it_under_one_key(office, back_up):
    channel = office.connect()
    channel.faulty = "refund"
    office.reconcile([PAID], [CLOSED])
    office.sign_twice()
    go_back = back_up()
    office.work()
    go_back()
    office.work()
    told = [seen for seen in office.endpoint.requests if seen.path == "/events"]
    assert (len(channel.pages), office.action.state) == (1, "done")
    assert [(seen.headers["Idempotency-Key"], json.loads(seen.body)["type"]) for seen in told] == [
        (f"refund-{office.action.key}", "refund_made")
    ] * 2


def test_a_refund_that_was_rejected_after_the_backup_takes_two_people_again(office, back_up):
    channel = office.connect()
    office.reconcile([PAID], [CLOSED])
    office.sign_twice()
    go_back = back_up()
    office.decide(approvals.reject, office.chief, [office.ticket.id])
    go_back()
    office.work(**SETTLED)
    assert (channel.refunds, office.action.state) == ([], "void")
    office.sign_twice()
    office.work()
    assert len(channel.refunds) == 1
