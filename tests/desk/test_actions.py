"""Which action follows from a difference, who decides, and what stops it."""

import pytest

from recon.desk import approvals, users
from recon.model.errors import NotAllowedError
from tests.desk.office import CLOSED, PAID, UNPAID
from tests.shop import day, noon, pay, refund

SECOND = pay("T2", "O")
RETURNED = refund("R1", "O", "RF-1")


@pytest.mark.parametrize(
    ("bill", "local", "proposal", "choices"),
    [
        ([PAID], [UNPAID], ("book_payment", 1), ["book_payment"]),
        ([PAID], [UNPAID | {"amount": "9.00"}], ("book_payment", 2), ["book_payment"]),
        ([PAID], [], ("create_record", 1), ["create_record"]),
        ([PAID], [CLOSED], ("refund", 2), ["refund"]),
        ([PAID, SECOND], [PAID | {"order_amount": "10.00"}], ("refund", 2), ["create_record", "refund"]),
        ([PAID, SECOND], [PAID | {"order_amount": "20.00"}], None, ["create_record", "refund"]),
        ([PAID, SECOND], [PAID], None, ["create_record", "refund"]),
        ([PAID | {"order_id": None}], [], None, ["create_record", "refund"]),
        ([], [PAID], ("reverse_record", 2), ["reverse_record"]),
        ([PAID], [PAID | {"amount": "9.00"}], ("adjust_amount", 2), ["adjust_amount"]),
        ([PAID | {"fee": "1"}], [PAID | {"fee": "2"}], ("adjust_amount", 2), ["adjust_amount"]),
        ([RETURNED], [], ("create_record", 2), ["create_record"]),
        ([RETURNED], [RETURNED | {"status": "pending"}], ("create_record", 2), ["create_record"]),
        ([RETURNED], [RETURNED | {"status": "closed"}], ("create_record", 2), ["create_record"]),
        ([PAID | {"kind": "chargeback"}], [], ("create_record", 2), ["create_record"]),
        ([PAID | {"currency": "USD"}], [], None, []),
        ([PAID, PAID], [PAID], None, []),
    ],
)
def test_the_action_follows_from_category_and_kind_and_by_default_is_only_proposed(
    office, bill, local, proposal, choices
):
    office.reconcile(bill, local)
    office.work()
    assert [(a.name, a.needs, a.state) for a in office.actions()] == (
        [(*proposal, "proposed")] if proposal else []
    )
    assert (list(approvals.choices(office.desk, office.ticket)), office.effects) == (choices, [])


def test_a_lost_callback_is_booked_and_closes_when_the_next_export_shows_it(office):
    office.enable()
    office.reconcile([PAID], [UNPAID])
    office.work()
    [(key, body)] = office.endpoint.effects
    assert (key, office.ticket.state) == (office.action.key, "processing")
    assert body == {
        "action": "book_payment",
        "difference_id": office.ticket.difference_id,
        "kind": "payment",
        "merchant": "acme",
        "channel": "wechat",
        "currency": "CNY",
        "amount": 1000,
        "order_id": "O",
        "refund_id": None,
        "channel_txn_id": "T1",
    }
    office.export(2)
    closed = office.ticket
    assert (closed.root_cause, closed.settled_by, closed.resolution) == (
        "lost_callback",
        "book_payment L-T1",
        "automatic",
    )


def test_a_fix_in_a_database_is_proved_in_the_same_cycle(office, postgres):
    postgres.sql(
        "create table payments (id text, order_id text, status text, amount numeric, at timestamptz)"
    )
    postgres.insert("payments", [["L-T1", "O", "pending", 10, noon(1)]])
    query = "select * from payments where at >= :start and at < :end"
    office.enable(local_source=postgres.settings | {"query": query, "watermark": "select now()"})
    office.endpoint.hook = lambda *_: (
        office.effects and postgres.sql("update payments set status = 'succeeded'")
    )
    office.reconcile([PAID], [UNPAID])
    office.clock = type(office.now).now  # The later reading of a record must be known as later.
    office.work()
    assert (office.ticket.state, office.ticket.resolution) == ("closed", "automatic")


def test_a_fix_that_later_days_do_not_show_goes_back_to_people_and_is_not_repeated(office):
    office.enable()
    office.reconcile([PAID], [UNPAID])
    office.work()
    office.deliver([], [], on=2)
    office.work(days=1)
    office.work()
    assert (office.ticket.state, office.action.took, office.effects) == ("confirmed", False, ["book_payment"])
    assert len(office.alerts("failed_fix")) == 1


@pytest.mark.parametrize(("says", "effects"), [("paid", ["create_record"]), ("denied", []), ("no API", [])])
def test_a_record_is_created_by_itself_only_on_the_channels_word(office, says, effects):
    if says != "no API":
        office.connect()
    office.enable()
    (office.reconcile if says == "paid" else office.deliver)([PAID], [])
    office.work()
    assert office.effects == effects


@pytest.mark.parametrize(
    ("bill", "local", "effect"),
    [
        ([], [PAID], "reverse_record"),
        ([PAID], [PAID | {"amount": "9.00"}], "adjust_amount"),
        ([PAID | {"fee": "0.06"}], [PAID | {"fee": "0.60"}], "adjust_amount"),
        ([PAID, SECOND], [PAID], "create_record"),
        ([RETURNED], [], "create_record"),
        ([RETURNED], [RETURNED | {"status": "pending"}], "create_record"),
    ],
)
def test_what_two_people_sign_is_done_and_then_proved(office, bill, local, effect):
    office.reconcile(bill, local)
    office.decide(approvals.request, office.clerk, [office.ticket.id], name=effect)
    office.work()
    assert office.effects == []
    office.decide(approvals.approve, office.chief, [office.ticket.id])
    office.work()
    office.export(2)
    assert (office.effects, office.ticket.state, office.ticket.resolution) == ([effect], "closed", "manual")


class TestWhoDecides:
    @pytest.fixture(autouse=True)
    def _a_shortage(self, office):
        office.reconcile([], [PAID])

    @pytest.mark.parametrize("first", [approvals.request, approvals.approve])
    def test_a_requester_cannot_approve_their_own_request(self, office, first):
        office.decide(first, office.chief, [office.ticket.id])
        with pytest.raises(NotAllowedError, match="someone else must approve"):
            office.decide(approvals.approve, office.chief, [office.ticket.id])
        assert office.decide(approvals.approve, office.deputy, [office.ticket.id])[0].state == "approved"

    def test_an_operator_cannot_approve_and_a_removed_user_cannot_do_anything(self, office):
        with pytest.raises(NotAllowedError, match="takes the role approver"):
            office.decide(approvals.approve, office.clerk, [office.ticket.id])
        users.remove(office.desk, "test", "chief")
        with pytest.raises(NotAllowedError, match="no longer valid"):
            office.decide(approvals.request, office.chief, [office.ticket.id])

    def test_no_action_outside_the_table_can_be_asked_for(self, office):
        with pytest.raises(NotAllowedError, match="choose the action reverse_record"):
            office.decide(approvals.request, office.clerk, [office.ticket.id], name="refund")
        assert office.action.state == "proposed"

    @pytest.mark.parametrize(
        "change",
        [
            lambda office: office.reconcile([], [PAID | {"amount": "12.00"}]),
            lambda office: office.configure('amount_tolerance = "0.01"') or office.shop.run(),
            lambda office: office.configure(actions={"url": f"{office.endpoint.url}/v2"}),
        ],
    )
    def test_an_approval_is_void_when_the_evidence_or_the_rules_change(self, office, change):
        approved = office.sign_twice()
        change(office)
        office.work()
        assert ([a.state for a in office.actions()], office.effects) == (["void", "proposed"], [])
        with pytest.raises(NotAllowedError, match="is void"):
            office.decide(approvals.approve, office.deputy, [approved.id])

    def test_one_switch_pauses_everything(self, office):
        office.sign_twice()
        office.decide(approvals.pause, office.clerk, is_on=True)
        office.work()
        assert office.effects == []
        with pytest.raises(NotAllowedError):
            office.decide(approvals.pause, office.clerk, is_on=False)
        office.decide(approvals.pause, office.chief, is_on=False)
        office.work()
        assert office.effects == ["reverse_record"]

    def test_nothing_is_sent_while_the_days_latest_version_is_incomplete(self, office):
        office.sign_twice()
        office.deliver([PAID | {"amount": "x"}], [PAID])
        office.work()
        assert (office.effects, office.action.note) == ([], f"the latest version of {day(1)} is incomplete")
        office.deliver([], [PAID])
        office.work()
        assert office.effects == ["reverse_record"]

    @pytest.mark.parametrize("race", ["pause", "bill"])
    def test_what_happens_during_the_recheck_still_stops_the_action(self, office, race):
        def meanwhile(moment, seen):
            if (moment, seen.path) == ("before", "/records") and race == "pause":
                approvals.pause(office.desk, office.clerk, "stop", is_on=True)
            elif (moment, seen.path) == ("before", "/records"):
                office.shop.reconcile([PAID], [PAID])

        office.sign_twice()
        office.endpoint.hook = meanwhile
        office.work()
        assert (office.effects, office.action.attempt) == ([], None)


@pytest.mark.parametrize(
    ("bill", "local", "now", "why"),
    [
        ([PAID], [UNPAID], [PAID], "booked meanwhile"),
        ([PAID], [UNPAID], [CLOSED], "has changed"),
        ([PAID], [UNPAID], [], "is gone"),
        ([PAID], [UNPAID], [UNPAID, RETURNED], "refunded since"),
        ([PAID], [UNPAID], [UNPAID | {"order_amount": "10"}, SECOND], "another payment"),
        ([PAID], [], [PAID | {"channel_txn_id": None}], "recorded meanwhile"),
        ([PAID], [], [RETURNED | {"status": "pending"}], "refunded since"),
        ([], [PAID], [PAID | {"status": "failed"}], "has changed"),
        ([], [PAID], [PAID, RETURNED], "refunded since"),
        ([PAID], [PAID | {"amount": "9.00"}], [PAID], "has changed"),
    ],
)
def test_an_approval_is_void_when_the_recheck_finds_other_facts(office, bill, local, now, why):
    office.reconcile(bill, local)
    office.sign_twice()
    office.endpoint.records = [dict(record) for record in now]
    office.work()
    assert (office.effects, office.action.state, office.ticket.state) == ([], "void", "confirmed")
    assert why in office.action.note


def test_an_order_refunded_after_approval_is_not_acted_on_even_once_the_books_have_the_refund(office):
    office.reconcile([PAID], [UNPAID])
    office.sign_twice()
    office.reconcile([RETURNED], [RETURNED], on=2)
    office.work()
    assert (office.effects, office.action.state) == ([], "void")
    office.sign_twice()
    office.work()
    assert office.effects == ["book_payment"]


def test_a_record_is_not_reversed_when_the_channel_says_that_it_was_paid(office):
    office.connect().paid("O", "T1", 1000)
    office.reconcile([], [PAID])
    office.sign_twice()
    office.work()
    assert (office.effects, office.action.note) == ([], "the channel says that it was paid")


@pytest.mark.parametrize("is_proved", [True, False])
def test_a_booking_is_undone_by_an_approved_opposite_action_and_not_made_again_by_itself(office, is_proved):
    office.enable()
    office.reconcile([PAID], [UNPAID])
    office.work()
    if is_proved:
        office.export(2)
    office.decide(approvals.undo, office.clerk, [office.ticket.id])
    office.decide(approvals.approve, office.chief, [office.ticket.id])
    office.work()
    office.export(3)
    office.work()
    assert (office.effects, office.ticket.state) == (["book_payment", "reverse_record"], "confirmed")

    office.sign_twice()
    office.work()
    first, _, again = (key for key, _ in office.endpoint.effects)
    assert (office.action.attempt, again != first) == (2, True)


@pytest.mark.parametrize("command", [approvals.approve, approvals.reject])
def test_an_actions_id_never_stands_for_a_later_action_of_its_ticket(office, command):
    office.enable()
    office.reconcile([PAID], [UNPAID])
    office.work()
    booking = office.action
    office.decide(approvals.undo, office.clerk, [booking.id])
    with pytest.raises(NotAllowedError, match="is done"):
        office.decide(command, office.chief, [booking.id])


def test_a_proposed_refund_must_be_chosen_anew_once_the_order_is_no_longer_overpaid(office):
    office.reconcile([PAID, SECOND], [PAID | {"order_amount": "10.00"}])
    office.reconcile([RETURNED], [RETURNED], on=2)
    for command in (approvals.request, approvals.approve):
        with pytest.raises(NotAllowedError, match="no longer proposes"):
            office.decide(command, office.chief, [office.ticket.id])
    assert office.sign_twice(action="refund").state == "approved"


def test_an_undo_is_void_when_the_order_is_refunded_after_its_approval(office):
    office.enable()
    office.reconcile([PAID], [UNPAID])
    office.work()
    office.decide(approvals.undo, office.clerk, [office.ticket.id])
    office.decide(approvals.approve, office.chief, [office.ticket.id])
    office.endpoint.records.append(RETURNED)
    office.work()
    assert (office.effects, office.action.state) == (["book_payment"], "void")


class TestWithoutAnOrder:
    """The endpoint cannot be asked for such a record."""

    ROW = PAID | {"order_id": None}

    @pytest.fixture
    def created(self, office):
        office.reconcile([self.ROW], [])
        office.sign_twice(action="create_record")
        office.work()

    def test_no_change_to_a_record_is_proposed_since_none_could_be_rechecked(self, office):
        office.reconcile([], [self.ROW])
        assert (office.actions(), approvals.choices(office.desk, office.ticket)) == ([], ())

    @pytest.mark.usefixtures("created")
    def test_a_booking_can_be_undone(self, office):
        office.decide(approvals.undo, office.clerk, [office.ticket.id])
        office.decide(approvals.approve, office.chief, [office.ticket.id])
        office.work()
        assert office.effects == ["create_record", "reverse_record"]

    @pytest.mark.usefixtures("created")
    def test_a_rejected_undo_opens_no_way_to_a_second_booking(self, office):
        office.decide(approvals.undo, office.clerk, [office.ticket.id])
        office.decide(approvals.reject, office.chief, [office.ticket.id])
        with pytest.raises(NotAllowedError):
            office.sign_twice(action="create_record")
        assert office.ticket.state == "processing"

    @pytest.mark.usefixtures("created")
    @pytest.mark.parametrize("action", ["create_record", "refund"])
    def test_a_booking_that_no_export_shows_still_stands(self, office, action):
        channel = office.connect()
        channel.paid("O", "T1", 1000)
        office.deliver([], [], on=2)
        office.work()
        office.sign_twice(action=action)
        office.work()
        assert (office.effects, channel.refunds, office.action.state) == (["create_record"], [], "void")


def test_a_fix_is_not_called_failed_while_one_of_the_days_that_could_show_it_is_missing(office):
    office.enable(grace=1)
    office.reconcile([PAID], [UNPAID])
    office.work()
    office.deliver([], [], on=3)
    office.work()
    assert (office.ticket.state, office.action.took) == ("processing", None)
