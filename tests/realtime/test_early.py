import sqlite3
from contextlib import closing
from itertools import permutations

import pytest

from recon.channels.payments import Payment
from recon.desk import approvals, early, suggestions
from recon.desk.foresight import Heard
from recon.model.event import Event
from recon.model.ticket import Facts
from recon.store import events
from tests.channels.fakes import FakeStripe
from tests.desk.office import CLOSED, PAID, UNPAID
from tests.realtime.feed import REALTIME, local, success
from tests.shop import SCOPE, day, noon, pay, refund

pytestmark = pytest.mark.usefixtures("feed")


def facts(ticket):
    return ticket.evidence.model_dump(include=set(Facts.model_fields))


def test_a_success_is_ticketed_only_after_the_wait_with_a_proposal_an_alert_and_an_sla(office, feed):
    office.endpoint.records = [dict(UNPAID)]
    feed.post(success())
    office.work(minutes=14)
    assert office.tickets() == []
    assert office.work(minutes=1).problems == []
    office.work(minutes=1)
    ticket = office.ticket
    assert (ticket.category, ticket.state, ticket.evidence.version) == ("local_unpaid", "confirmed", 0)
    assert ticket.due_at
    assert [(action.name, action.state) for action in office.actions()] == [("book_payment", "proposed")]
    assert len(office.alerts("difference")) == 1
    assert office.shop.open("difference_id, amount_major, version") == [(ticket.difference_id, 10, 0)]


@pytest.mark.parametrize(
    ("alias", "records", "category"),
    [
        (None, [], "missing_local"),
        (None, [UNPAID], "local_unpaid"),
        (None, [UNPAID | {"channel_txn_id": "T1", "amount": "9.00"}], "local_unpaid"),
        (None, [CLOSED | {"channel_txn_id": "T0", "id": "old"}, UNPAID], "local_unpaid"),
        ("pi_1", [UNPAID | {"channel_txn_id": "pi_1"}], "local_unpaid"),
        ("pi_1", [], "missing_local"),
    ],
)
def test_the_bill_raises_the_same_difference_and_takes_the_ticket_over(
    office, feed, alias, records, category
):
    office.endpoint.records = [dict(record) for record in records]
    feed.post(success(alias_id=alias))
    office.work(minutes=15)
    before = office.ticket
    assert before.category == category
    office.shop.reconcile([PAID | {"alias_id": alias}], records)
    assert office.shop.open("difference_id, version") == [(before.difference_id, 1)]
    office.work(days=1)
    after = office.ticket
    assert before.id == after.id == f"T{before.difference_id[:15]}"
    assert (facts(after), after.evidence.version, after.due_at) == (facts(before), 1, before.due_at)
    assert [action.state for action in office.actions()] == ["void", "proposed"]


@pytest.mark.parametrize(
    "rows",
    [
        [success(), local(PAID)],
        [success(), local(PAID), local(UNPAID)],
        [success(), local(PAID, channel_txn_id=None)],
        [success(), local(CLOSED), local(UNPAID)],
        [success(alias_id="pi_1"), local(PAID, channel_txn_id="pi_1", order_id=None)],
        [success(), local(PAID, channel_txn_id="pi_1")],
        [success(status="failed")],
        [success() | refund("R1", "O", "r")],
    ],
)
def test_no_ticket_without_a_successful_payment_that_lacks_a_final_state(office, feed, rows):
    feed.without_endpoint()
    assert [feed.post(row) for row in [*reversed(rows), *rows]] == [1] * len(rows) + [0] * len(rows)
    assert office.work(minutes=15).problems == []
    assert office.tickets() == []


def test_the_order_of_events_does_not_matter():
    paid = Event("bill", "payment", "succeeded", None, "O", None, "T1", None, "CNY", 1000, None, noon(1))
    fuller, second = paid._replace(fee=6), paid._replace(channel_txn_id="T2", occurred_at=noon(2))
    booked = paid._replace(side="local", id="L", channel_txn_id=None)
    for order in permutations([paid, fuller, second, booked, booked._replace(status="pending")]):
        heard = Heard(order)
        assert (heard.payment("T1"), heard.partner(fuller), heard.partner(second)) == (fuller, booked, None)


def test_a_lost_local_event_raises_nothing_when_the_endpoint_has_the_record(office, feed):
    feed.overdue(PAID)
    asked = len(office.endpoint.requests)
    office.work(minutes=1)
    assert (office.tickets(), len(office.endpoint.requests)) == ([], asked)


def test_without_an_endpoint_events_open_update_and_close_the_ticket(office, feed):
    feed.without_endpoint()
    feed.overdue()
    assert office.ticket.category == "missing_local"
    feed.post(local(UNPAID))
    office.work(minutes=1)
    assert (office.ticket.category, office.ticket.evidence_version) == ("local_unpaid", 2)
    feed.post(local(CLOSED))
    office.work(minutes=1)
    assert office.ticket.state == "confirmed"
    feed.post(local(PAID))
    office.work(minutes=1)
    assert (office.ticket.state, office.ticket.root_cause) == ("closed", "late_callback")
    assert office.shop.open() == []


@pytest.mark.parametrize(("records", "fix"), [([UNPAID], "book_payment"), ([], "create_record")])
@pytest.mark.parametrize("is_export_stale", [False, True])
@pytest.mark.parametrize("cycles_before_the_bill", [0, 1])
def test_a_confirmed_payment_is_booked_before_any_day_and_never_again(
    office, feed, records, fix, is_export_stale, cycles_before_the_bill
):
    feed.automate()
    assert feed.overdue(*records).actions == {"done": 1}
    for _ in range(cycles_before_the_bill):
        office.work(minutes=1)
        assert (office.ticket.state, office.ticket.resolution) == ("closed", "automatic")
    office.deliver([PAID], records if is_export_stale else office.endpoint.records)
    office.work(days=1)
    office.export(on=2)
    office.work(days=1)
    assert (office.effects, office.ticket.state) == ([fix], "closed")


def test_a_stripe_charge_is_booked_on_the_record_that_quotes_its_intent(office, feed):
    stripe = office.connect(FakeStripe())
    charge = stripe.objects[stripe.paid("O", None, 1000, currency="cny").id]
    office.enable(rules=REALTIME)
    office.endpoint.records = [UNPAID | {"channel_txn_id": charge["payment_intent"]}]
    feed.post(success(charge["id"], alias_id=charge["payment_intent"]))
    office.work(minutes=15)
    assert (office.effects, office.action.movement) == (["book_payment"], f"payment {charge['id']}")


def test_without_the_channels_api_a_booking_waits_for_the_bill(office, feed):
    office.enable(rules=REALTIME)
    feed.overdue(UNPAID)
    assert (office.effects, office.action.state) == ([], "proposed")
    assert "channel's API" in office.action.note
    office.deliver([PAID], [UNPAID])
    office.work(days=1)
    assert office.effects == ["book_payment"]


def test_an_approver_can_book_on_a_day_that_is_waiting(office, feed):
    assert office.shop.statuses(1) == ["waiting"]
    feed.overdue(UNPAID)
    office.decide(approvals.approve, office.chief, [office.ticket.id])
    office.work(minutes=1)
    assert office.effects == ["book_payment"]


def test_a_channel_that_turns_unsure_stops_the_automatic_booking(office, feed, monkeypatch):
    feed.automate()
    office.decide(approvals.pause, office.chief, is_on=True)
    feed.overdue(UNPAID)
    monkeypatch.setattr(office.desk.channel(office.desk.scope(SCOPE)), "payment", lambda *_: Payment(None))
    office.decide(approvals.pause, office.chief, is_on=False)
    office.work(minutes=1)
    assert (office.effects, office.action.note) == ([], "the channel does not confirm the payment")


def test_an_early_ticket_cannot_be_refunded_or_paired(office, feed):
    feed.automate()
    feed.post(success(order_id=None))
    office.work(minutes=15)
    assert suggestions.suggest(office.desk, office.ticket, 5) == []
    office.sign_twice(action="refund")
    office.work(minutes=1)
    assert (office.channel.refunds, office.action.state) == ([], "void")


@pytest.mark.parametrize("change", [{"state": "NOTPAY"}, {"state": "REVOKED"}, {"amount": 999}])
def test_a_payment_that_the_channel_doubts_is_asked_about_five_times(office, feed, change):
    feed.automate()
    vars(office.channel.payments["T1"]).update(change)
    feed.overdue(UNPAID)
    office.work(minutes=1)
    assert len(office.channel.requests) == 1
    for _ in range(6):
        office.work(hours=3)
    assert (office.tickets(), len(office.channel.requests)) == ([], 5)


def test_a_payment_that_the_channel_confirms_later_is_booked_then(office, feed):
    feed.automate()
    office.channel.payments["T1"].state = "NOTPAY"
    feed.overdue(UNPAID)
    office.channel.payments["T1"].state = None
    office.work(minutes=5)
    assert office.effects == ["book_payment"]


def test_an_endpoint_that_fails_raises_no_ticket_until_it_answers(office, feed):
    key, office.endpoint.key = office.endpoint.key, b"another"
    [problem] = feed.overdue(UNPAID).problems
    assert "could not be checked" in problem
    assert office.tickets() == []
    office.endpoint.key = key
    office.work(minutes=1)
    assert office.ticket.category == "local_unpaid"


def test_orders_that_cannot_be_read_keep_no_other_waiting(office, feed):
    office.endpoint.records = [pay(f"B{n}", amount="1.001") for n in range(3)]
    feed.post(*(success(f"B{n}", None) for n in range(3)), success())
    assert office.work(minutes=15).problems
    office.work(minutes=1)
    assert office.ticket.order_id == "O"


def test_only_a_matched_day_closes_an_early_ticket(office, feed):
    feed.overdue(UNPAID)
    assert office.shop.statuses(1) == ["waiting"]
    office.work(minutes=1)
    assert office.deliver([PAID | {"amount": "ten"}], [PAID]).status == "incomplete"
    assert office.deliver([], [], on=2).status == "matched"
    office.work(minutes=1)
    assert (office.states(), office.shop.open()) == (["discovered", "confirmed"], ["local_unpaid"])
    office.deliver([], [UNPAID])
    assert (office.ticket.state, office.shop.open()) == ("closed", [])


def test_a_payment_on_the_next_days_bill_keeps_its_one_ticket(office, feed):
    feed.overdue(UNPAID)
    office.shop.reconcile([PAID], [UNPAID], on=2)
    assert office.shop.open("business_date") == [day(2)]
    office.work(days=2)
    assert (office.ticket.business_date, office.ticket.evidence.is_early) == (day(2), False)


def test_a_payment_on_the_last_days_bill_raises_nothing(office, feed):
    office.deliver([PAID], [PAID])
    office.now = noon(2)
    feed.post(success(on=2))
    office.work(minutes=15)
    assert office.tickets() == []


def test_history_and_days_with_a_complete_bill_are_left_to_the_bill(office, feed):
    feed.configure(f"live_from = {day(2)}")
    office.shop.write("bill", [pay("T2")], on=2)
    assert office.shop.statuses(2) == ["waiting"]
    office.now = noon(3)
    feed.post(*(success(f"T{n}", None, on=n) for n in (1, 2, 3)))
    office.work(minutes=15)
    assert office.ticket.business_date == day(3)


def test_a_silent_local_feed_raises_one_alert_and_no_tickets(office, feed, monkeypatch):
    monkeypatch.setattr(events, "ROWS_AT_ONCE", 2)
    feed.configure("flood_rows = 3")
    feed.post(*(success(f"T{n}", None) for n in range(7)))
    office.work(minutes=15)
    office.work(minutes=1)
    assert (office.tickets(), len(office.alerts("flood")), office.endpoint.requests) == ([], 1, [])
    feed.post(*(local(pay(f"T{n}")) for n in range(6)))
    office.work(minutes=1)
    assert office.ticket.order_id == "O-T6"


def test_a_trickle_of_overdue_payments_adds_up_to_a_flood(office, feed):
    feed.configure("flood_rows = 2")
    for n in range(4):
        feed.post(success(f"T{n}", None))
        office.work(minutes=15)
    assert (len(office.tickets()), len(office.alerts("flood"))) == (2, 1)


def test_a_backlog_is_caught_up_over_cycles(office, feed, monkeypatch):
    monkeypatch.setattr(early, "ASKED_AT_ONCE", 2)
    feed.post(*(success(f"T{n}", None) for n in range(3)))
    assert [office.work(hours=5).tickets["confirmed"] for _ in range(3)] == [2, 3, 3]


def test_a_crash_after_the_ticket_raises_no_second_one(office, feed, monkeypatch):
    def crash(_, questions):
        if list(questions):
            raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(events.Events, "settle", crash)
        with pytest.raises(KeyboardInterrupt):
            feed.overdue(UNPAID)
    office.work(minutes=1)
    assert (office.ticket.evidence_version, len(office.actions())) == (1, 1)


def test_events_are_pruned_once_their_day_is_matched_and_past_its_grace(office, feed):
    feed.configure(grace=2)
    feed.post(success(), local(PAID), success("T2", None, on=2))
    office.deliver([PAID], [PAID])
    office.work(days=2)
    assert feed.dates() == [day(1), day(2)]
    office.work(days=9)
    assert feed.dates() == [day(2)]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("begin exclusive", "locked"), (None, "not a database")],
)
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_trouble_with_the_events_stops_nothing_else(office, feed, monkeypatch, fault, cause):
    monkeypatch.setattr(events, "BUSY_SECONDS", 0.05)
    office.enable(rules=REALTIME)
    office.now = noon(2)
    feed.post(success("T2", None, on=2), local(pay("T2")))
    path = office.shop.root / "var" / events.DATABASE
    with closing(sqlite3.connect(path, isolation_level=None)) as other:
        other.execute(fault) if fault else path.write_text("damaged " * 100)
        assert office.reconcile([PAID], [UNPAID]).status == "matched"
        [problem] = office.work(minutes=15).problems
    assert cause in problem
    assert (office.effects, office.ticket.scope) == (["book_payment"], SCOPE)
