"""One effect for each action, at a shop that does not deduplicate and at the three channels."""

import shutil
import signal
import subprocess
import sys
from datetime import timedelta

import pytest

from recon.desk import approvals, audit, parties
from recon.model.errors import NotAllowedError
from recon.store.run import utc_now
from tests.channels.fakes import FakeAlipay, FakeStripe, FakeWechat
from tests.channels.fakes.server import Answer
from tests.desk.office import CLOSED, PAID, UNPAID
from tests.shop import pay, refund

SETTLED = {"seconds": 331}
SECOND = pay("T2", "O")
# Dies by SIGKILL just before or just after its Nth commit or request.
DOOMED = """
import os, signal, sys
import requests
from sqlalchemy.engine.default import DefaultDialect
from recon.cli import main
from recon.desk import executor

steps_left = int(sys.argv[1])

def step():
    global steps_left
    steps_left -= 1
    if steps_left < 0:
        os.kill(os.getpid(), signal.SIGKILL)

def doom(owner, name):
    real = getattr(owner, name)
    def doomed(*arguments, **options):
        step()
        result = real(*arguments, **options)
        step()
        return result
    setattr(owner, name, doomed)

def run(self, real=executor._Executor.run):
    doom(DefaultDialect, "do_commit")
    doom(requests.Session, "send")
    real(self)
    os._exit(0)

executor._Executor.run = run
main(["work", "--workspace", sys.argv[2]])
"""


@pytest.fixture
def booking(office):
    office.enable()
    office.reconcile([PAID], [UNPAID])


@pytest.fixture(params=[FakeWechat, FakeAlipay, FakeStripe])
def channel(request, office):
    channel = office.connect(request.param())
    if request.param is FakeStripe:
        paid = channel.paid
        channel.paid = lambda *payment: paid(*payment, currency="cny")
    channel.faulty = "refund"
    return channel


@pytest.fixture
def ids(channel):
    """Stripe tells what an id is by its start."""
    prefix = "ch_" * isinstance(channel, FakeStripe)
    return lambda row: row | {"channel_txn_id": prefix + row["channel_txn_id"]}


@pytest.fixture
def approved_refund(office, ids):
    office.reconcile([ids(PAID)], [CLOSED])
    office.sign_twice()


@pytest.mark.usefixtures("booking")
class TestAtTheShop:
    @pytest.mark.parametrize("fault", ["lose reply", "cut"])
    def test_a_lost_reply_is_asked_for(self, office, fault):
        office.endpoint.misbehave(fault)
        assert [office.work().actions for _ in range(2)] == [{"unknown": 1}, {"done": 1}]
        assert (len(office.endpoint.pages), office.effects) == (1, ["book_payment"])

    @pytest.mark.parametrize("fault", ["lose request", 500, 429])
    def test_a_lost_request_is_sent_again_under_its_key_only_once_it_has_settled(self, office, fault):
        office.endpoint.misbehave(fault)
        office.work()
        office.work(seconds=300)
        assert len(office.endpoint.pages) == 1
        office.work(seconds=31)
        assert {seen.headers["Idempotency-Key"] for seen in office.endpoint.pages} == {office.action.key}
        assert office.effects == ["book_payment"]

    @pytest.mark.parametrize("delay", [0, 299, 301, 331, 1000])
    def test_a_delayed_request_has_one_effect_whenever_it_arrives(self, office, delay):
        office.endpoint.misbehave("delay")
        office.work()
        office.work(seconds=delay)
        office.endpoint.deliver_delayed()
        office.work(**SETTLED)
        assert (office.effects, office.action.state) == (["book_payment"], "done")

    def test_a_worker_that_stalls_after_its_intent_can_send_only_a_stale_request(self, office, monkeypatch):
        send, stalled = parties.Parties.send, office.desk

        def stall(self, action):
            monkeypatch.setattr(parties.Parties, "send", send)
            office.enable()
            office.work(**SETTLED)
            return send(self, action)

        monkeypatch.setattr(parties.Parties, "send", stall)
        worked = office.work()
        assert stalled is not office.desk
        assert (len(office.endpoint.pages), office.effects, office.action.state) == (
            2,
            ["book_payment"],
            "done",
        )
        assert "took over" in worked.problems[0]

    def test_after_three_tries_a_person_takes_over(self, office):
        office.endpoint.misbehave(500, times=3)
        office.work()
        with pytest.raises(NotAllowedError, match="nobody knows yet"):
            office.decide(approvals.reject, office.chief, [office.ticket.id])
        for _ in range(5):
            office.work(**SETTLED)
        assert (len(office.endpoint.pages), office.action.state, len(office.alerts("stuck_action"))) == (
            3,
            "stuck",
            1,
        )
        office.decide(approvals.retry, office.chief, [office.ticket.id])
        office.work()
        assert (office.effects, office.action.attempt) == (["book_payment"], 1)

    def test_a_refusal_is_final(self, office):
        office.endpoint.misbehave(Answer({"error": "no"}, 409))
        office.work()
        office.work(**SETTLED)
        assert (office.action.state, office.ticket.state, len(office.endpoint.pages)) == (
            "refused",
            "confirmed",
            1,
        )

    def test_a_booking_gets_the_credit_when_the_export_comes_before_its_reply(self, office):
        office.endpoint.misbehave("lose reply")
        office.work()
        office.export(2)
        office.work()
        assert (office.ticket.root_cause, office.action.took) == ("lost_callback", True)


def test_racing_workers_book_each_payment_once(office):
    office.clock = utc_now
    office.enable()
    bill = [pay(f"T{n}") for n in range(60)]
    office.shop.reconcile(bill, local := [row | {"status": "pending"} for row in bill])
    office.endpoint.records = local
    command = [sys.executable, "-m", "recon", "work", "--workspace", office.shop.root]
    workers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [worker.wait(300) for worker in workers] == [0] * 3
    assert sorted(body["channel_txn_id"] for _, body in office.endpoint.effects) == sorted(
        f"T{n}" for n in range(60)
    )
    assert audit.verify(office.desk.control).findings == []


@pytest.mark.parametrize("party", [None, FakeWechat, FakeAlipay, FakeStripe])
def test_kill_9_at_every_step_leaves_one_effect(office, party):
    office.clock = utc_now
    channel = party and office.connect(party())
    office.enable()
    for step in range(100):
        row = pay(f"ch_{step}")
        if channel:
            channel.paid(
                row["order_id"],
                row["channel_txn_id"],
                1000,
                **{"currency": "cny"} if party is FakeStripe else {},
            )
        office.endpoint.records.append(record := row | {"status": "closed" if party else "pending"})
        office.deliver([row], [record], on=1 + step)
        if party:
            office.sign_twice(*office.tickets(states=["confirmed"]))
        office.clock = utc_now
        code = subprocess.run(
            [sys.executable, "-c", DOOMED, str(step), office.shop.root], check=False
        ).returncode
        office.work()
        office.clock = lambda: utc_now() + timedelta(**SETTLED)
        office.work()
        assert len(channel.refunds if channel else office.effects) == step + 1
        assert {action.state for action in office.actions()} == {"done"}
        if code != -signal.SIGKILL:
            break
    assert (code, step >= 10) == (0, True)
    assert audit.verify(office.desk.control).findings == []


@pytest.mark.usefixtures("approved_refund")
class TestAtTheChannel:
    @pytest.mark.parametrize("fault", [None, "lose request", "lose reply", "delay", 500, 429])
    def test_a_refund_is_made_once_and_the_merchant_is_told_once(self, office, channel, fault):
        channel.misbehave(fault)
        for _ in range(3):
            office.work(**SETTLED)
        channel.deliver_delayed()
        [made], [event] = channel.refunds, office.endpoint.events
        assert (made.key, made.amount, office.action.state) == (office.action.key, 1000, "done")
        assert (event["type"], event["refund_id"], event["amount"]) == ("refund_made", made.key, 1000)

    def test_a_reply_that_was_lost_days_ago_is_found_though_the_key_has_expired(self, office, channel):
        channel.misbehave("lose reply")
        office.work()
        getattr(channel, "forget_keys", lambda: None)()
        office.work(days=2)
        assert (len(channel.refunds), len(channel.pages), office.action.state) == (1, 1, "done")

    def test_a_slow_refund_is_waited_for(self, office, channel):
        channel.is_slow = True
        office.work()
        assert (office.action.state, office.endpoint.events) == ("sent", [])
        channel.finish_refunds()
        office.work()
        assert (len(channel.refunds), office.action.state) == (1, "done")

    @pytest.mark.parametrize("is_recorded", [False, True])
    @pytest.mark.parametrize("named_by", ["refund_id", "channel_txn_id"])
    def test_its_own_refund_closes_the_ticket_and_raises_no_difference(self, office, named_by, is_recorded):
        office.work()
        made = office.action
        row = (
            refund(made.reference, "O", made.key)
            if named_by == "channel_txn_id"
            else refund("R9", "O", made.key)
        )
        row = row | {"refund_id": None} if named_by == "channel_txn_id" else row
        office.deliver([row], [row] * is_recorded, on=2)
        office.work()
        assert (office.ticket.state, office.ticket.root_cause, office.action.took) == (
            "closed",
            "overpayment",
            True,
        )
        assert office.shop.sql("select category, state from differences") == [("local_closed", "cleared")]

        office.deliver([], [], on=2)
        assert office.shop.open() == ["local_closed"]

    def test_an_order_refunded_after_approval_is_not_refunded_again(self, office, channel):
        office.endpoint.records.append(refund(None, "O", "RF-1", id="LR", status="pending"))
        office.work()
        assert (channel.refunds, office.action.state) == ([], "void")


@pytest.mark.parametrize("named", ["T1", "T2"])
@pytest.mark.parametrize("moment", ["before the refund", "after it", "after it, recording the refund too"])
def test_an_order_paid_twice_is_never_refunded_twice_whichever_payment_a_late_callback_names(
    office, channel, ids, named, moment
):
    record = PAID | {"channel_txn_id": None, "order_amount": "10.00"}
    office.reconcile([ids(PAID), ids(SECOND)], [record])
    office.sign_twice()
    if moment != "before the refund":
        office.work()
    records = [ids(record | {"channel_txn_id": named})]
    if "recording" in moment:
        records.append(refund(office.action.reference, "O", office.action.key))
    office.endpoint.records = records
    office.work()
    office.deliver([ids(PAID), ids(SECOND)], records[:1])
    for ticket in office.tickets(states=["confirmed"]):
        office.sign_twice(ticket, "refund")
        office.work()
    assert len(channel.refunds) == 1

    [made] = [action for action in office.actions() if action.state == "done"]
    office.deliver([refund(made.reference, "O", made.key)], records[1:], on=2)
    office.work()
    assert (office.shop.open(), {ticket.state for ticket in office.tickets()}) == ([], {"closed"})


def test_two_refunds_approved_together_never_take_an_order_below_its_records(office):
    channel = office.connect()
    office.reconcile([PAID, SECOND, pay("T3", "O")], [PAID])
    for ticket in office.tickets():
        office.sign_twice(ticket, "refund")
    office.endpoint.records.append(pay(None, "O", id="an instalment"))
    office.work()
    assert (len(channel.refunds), sorted(action.state for action in office.actions())) == (
        1,
        ["done", "void"],
    )


def test_a_closed_order_that_was_paid_through_another_channel_is_refunded(office):
    channel = office.connect()
    config = office.shop.root / "recon.toml"
    block, alerts = config.read_text().split("[alerts]")
    other = block.replace('"wechat"\ncurrency', '"other"\ncurrency').replace("inbox/", "other/")
    for side in ("bill", "local"):
        office.shop.write(side, [SECOND])
        shutil.copytree(office.shop.root / "inbox" / side, office.shop.root / "other" / side)
    config.write_text(f"{block}{other}[alerts]{alerts}")
    office.desk.scopes.update(office.shop.workspace.scopes)
    office.reconcile([PAID], [CLOSED])
    office.endpoint.records.append(SECOND)
    office.sign_twice()
    office.work()
    assert len(channel.refunds) == 1


class TestAfterARefund:
    @pytest.fixture
    def row(self, office):
        office.connect()
        office.reconcile([PAID], [CLOSED])
        office.sign_twice()
        office.work()
        return refund(office.action.reference, "O", office.action.key)

    @pytest.mark.parametrize("was_billed", [False, True])
    def test_a_later_bill_than_expected_still_settles_it(self, office, row, was_billed):
        for bill, on in (([row] * was_billed, 2), ([], 2), ([row], 3)):
            office.deliver(bill, [], on)
            office.work()
        assert (office.ticket.state, office.ticket.root_cause) == ("closed", "overpayment")
        assert ([action.took for action in office.actions()], len(office.alerts("failed_fix"))) == ([True], 1)

    def test_a_ticket_that_it_no_longer_settles_goes_back_to_people(self, office, row):
        office.deliver([PAID], [UNPAID])
        office.deliver([row], [row], on=2)
        office.work()
        assert (office.ticket.category, office.ticket.state) == ("local_unpaid", "confirmed")

    @pytest.mark.parametrize("callback_on", [1, 2, 3])
    def test_a_late_callback_that_books_the_refunded_payment_shows(self, office, row, callback_on):
        office.deliver([row], [], on=2)
        office.work()
        office.deliver({1: [PAID], 2: [row], 3: []}[callback_on], [PAID], callback_on)
        assert office.shop.open("category, kind") == [("missing_local", "refund")]


@pytest.mark.usefixtures("booking")
class TestAfterALostRequest:
    @pytest.fixture(autouse=True)
    def _lost(self, office, booking):
        office.endpoint.misbehave("lose request")
        office.work()

    def test_it_is_not_sent_again_once_it_is_no_longer_automatic(self, office):
        office.configure()
        office.work(**SETTLED)
        assert (office.effects, office.action.state) == ([], "void")

    def test_another_endpoint_cannot_say_that_it_had_no_effect(self, office):
        office.configure(actions={"url": f"{office.endpoint.url}/v2", "automatic": ["book_payment"]})
        office.work(**SETTLED)
        assert office.action.state == "stuck"

    def test_a_retry_that_comes_to_nothing_is_alerted_again(self, office):
        office.endpoint.misbehave(500, times=3)
        for _ in range(3):
            office.work(**SETTLED)
        office.decide(approvals.retry, office.chief, [office.ticket.id])
        office.endpoint.key = b"another"
        office.work(minutes=31)
        assert len(office.alerts("stuck_action")) == 2


def test_actions_that_always_fail_do_not_keep_another_waiting_for_ever(office):
    office.enable()
    broken = [pay(f"B{n}") for n in range(3)]
    office.reconcile(broken, [row | {"status": "pending"} for row in broken])
    for record in office.endpoint.records:
        record["amount"] = "unreadable"
    office.work()
    office.reconcile([PAID], [UNPAID], on=2)
    office.endpoint.misbehave("lose reply")
    for _ in range(10):
        office.work(minutes=1)
    assert [action.state for action in office.actions() if action.order_id == "O"] == ["done"]


def test_an_action_waits_while_another_on_its_order_has_no_outcome(office):
    office.reconcile([PAID, SECOND, pay("T3", "O")], [PAID])
    for ticket in office.tickets():
        office.sign_twice(ticket, "create_record")
    office.endpoint.misbehave("delay")
    office.work()
    assert (len(office.endpoint.pages), office.effects) == (1, [])
