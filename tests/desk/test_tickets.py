"""A ticket follows its difference."""

from datetime import timedelta

import pytest

from recon.desk import approvals, audit, tickets
from recon.model.errors import NotAllowedError, UsageError
from tests.desk.office import PAID, UNPAID
from tests.shop import day, pay


def test_a_pending_difference_is_discovered_and_closes_itself_when_the_next_bill_explains_it(office):
    office.configure(grace=1)
    office.deliver([], [PAID])
    assert (office.ticket.state, office.ticket.due_at, office.actions()) == ("discovered", None, [])
    office.deliver([PAID], [], on=2)
    closed = office.ticket
    assert (closed.state, closed.root_cause, closed.resolution) == ("closed", "timing", "data")
    assert closed.settled_by == "inbox/bill/2026-12-02.csv, line 2"


def test_a_ticket_and_what_people_did_to_it_survive_reruns_and_a_reissued_bill(office):
    office.deliver([PAID], [UNPAID])
    office.decide(lambda *a, why: tickets.assign(*a), office.clerk, [office.ticket.id], "Chief")
    before = office.ticket
    office.shop.run(rematch=True)
    office.deliver([pay("OTHER"), PAID], [pay("OTHER"), UNPAID])
    assert (office.ticket, before.owner) == (before, "chief")


def test_new_evidence_is_a_new_version_and_the_first_is_kept(office):
    office.deliver([PAID], [UNPAID])
    office.deliver([PAID], [PAID | {"amount": "9.00"}])
    past = {ticket.evidence_version: ticket.category for ticket in audit.replay(office.history())}
    assert past == {1: "local_unpaid", 2: "amount_mismatch"}
    assert [(a.name, a.state) for a in office.actions()] == [
        ("book_payment", "void"),
        ("adjust_amount", "proposed"),
    ]


def test_a_difference_that_comes_back_reopens_its_ticket(office):
    for local in (UNPAID, PAID, UNPAID):
        office.deliver([PAID], [local])
    assert office.states() == ["discovered", "confirmed", "closed", "confirmed"]
    assert (office.ticket.root_cause, office.action.state) == (None, "proposed")
    assert list(audit.replay(office.history()))[-1] == office.ticket


def test_a_difference_that_moves_to_another_day_keeps_its_ticket(office):
    office.deliver([], [PAID])
    office.deliver([PAID | {"amount": "9.00"}], [], on=2)
    assert (office.ticket.business_date, office.ticket.category) == (day(2), "amount_mismatch")


def test_an_id_that_is_used_again_beyond_the_lookback_is_another_ticket(office):
    office.configure("lookback_days = 2")
    for on in (1, 9):
        office.deliver([PAID], [], on)
    office.deliver([], [], on=1)
    assert sorted((t.business_date, t.state) for t in office.tickets()) == [
        (day(1), "closed"),
        (day(9), "confirmed"),
    ]


def test_a_rejected_action_takes_its_ticket_back_to_confirmed_and_is_not_proposed_again(office):
    office.deliver([], [PAID])
    office.decide(approvals.request, office.clerk, [office.ticket.id])
    office.decide(approvals.reject, office.chief, [office.ticket.id])
    office.deliver([pay("OTHER")], [PAID, pay("OTHER")])
    assert office.states() == ["discovered", "confirmed", "processing", "rejected", "confirmed"]
    assert [action.state for action in office.actions()] == ["rejected"]


def test_a_false_alarm_forces_no_success_and_ends_when_the_evidence_changes(office):
    office.deliver([], [PAID])
    with pytest.raises(NotAllowedError, match="takes the role approver"):
        office.decide(tickets.dismiss, office.clerk, [office.ticket.id], root_cause="test")
    office.decide(tickets.dismiss, office.chief, [office.ticket.id], root_cause="test")
    office.deliver([pay("OTHER")], [PAID, pay("OTHER")])
    assert (office.ticket.state, office.shop.open(), office.held()) == (
        "false_alarm",
        ["missing_channel"],
        "all",
    )
    office.deliver([], [PAID | {"amount": "99.00"}])
    assert office.ticket.state == "confirmed"


def test_a_bulk_decision_holds_for_all_or_for_none(office):
    office.deliver([], [pay("A"), pay("B")])
    first, second = (ticket.id for ticket in office.tickets())
    office.decide(approvals.request, office.clerk, [second])
    with pytest.raises(NotAllowedError, match=second):
        office.decide(approvals.request, office.chief, [first, second])
    with pytest.raises(UsageError, match="no ticket is known as"):
        office.decide(approvals.request, office.chief, [first, "Tnothing"])
    assert [ticket.state for ticket in office.tickets()] == ["confirmed", "processing"]


def test_days_before_live_from_have_tickets_and_nothing_else(office):
    office.enable(rules=f"live_from = {day(2)}")
    office.reconcile([PAID], [UNPAID, pay("GHOST")])
    worked = office.work(hours=1)
    assert [(t.state, t.due_at) for t in office.tickets()] == [("confirmed", None)] * 2
    assert (office.effects, office.held(), worked.alerts) == ([], 0, [])


def test_the_views_have_tickets_actions_and_their_figures(office):
    office.enable()
    office.reconcile([PAID, pay("B")], [UNPAID])
    office.work()
    office.now += timedelta(hours=2)
    office.export(2)
    sql = office.shop.sql
    assert sql("select category, state, amount_major::text from tickets order by 1") == [
        ("local_unpaid", "closed", "10.00"),
        ("missing_local", "confirmed", "10.00"),
    ]
    assert sql("select action, state, is_automatic, took from actions where key is not null") == [
        ("book_payment", "done", True, True)
    ]
    assert sql("select tickets, closed, automatic_rate, median_seconds_to_close from resolutions") == [
        (2, 1, 1, 7200)
    ]
    assert sql("select business_date, root_cause, tickets, amount from root_causes") == [
        (day(1), "lost_callback", 1, 1000)
    ]
    assert sql("select business_date, open_amount, age_days > 0 from ageing") == [(day(1), 1000, True)]


class TestFloods:
    @staticmethod
    def flooded(count, rest=0):
        bill = [pay(f"T{n}", occurred_at="2026-12-01 09:30:00") for n in range(count + rest)]
        return bill, [row | {"amount": "1000.00"} for row in bill[:count]] + bill[count:]

    @pytest.mark.parametrize(("count", "rest", "expected"), [(201, 0, 1), (200, 0, 200), (201, 3819, 201)])
    def test_a_flood_exceeds_both_200_rows_and_5_percent(self, office, count, rest, expected):
        office.deliver(*self.flooded(count, rest))
        assert len(office.tickets()) == expected

    def test_its_ticket_shows_the_clusters_and_closes_when_the_day_is_mended(self, office):
        office.deliver(*self.flooded(300))
        assert office.ticket.flood.clusters == {
            "category": {"amount_mismatch": 300},
            "hour": {"09:00": 300},
            "amount": {"local is the bill × 100": 300},
        }
        office.deliver(*self.flooded(1, rest=299))
        assert [(t.category, t.state) for t in office.tickets()] == [
            ("amount_mismatch", "confirmed"),
            ("flood", "closed"),
        ]

    def test_nothing_is_automatic_on_a_flooded_day_even_once_it_is_split(self, office):
        office.enable(rules="flood_rows = 2")
        office.reconcile([PAID], [UNPAID])
        office.reconcile([PAID, pay("A"), pay("B")], [UNPAID])
        office.work()
        [flood] = office.tickets(categories=["flood"])
        office.decide(tickets.split, office.chief, flood.id)
        office.work()
        assert (len(office.tickets()), office.effects) == (4, [])
        office.decide(approvals.approve, office.chief, [office.tickets(categories=["local_unpaid"])[0].id])
        office.work()
        assert office.effects == ["book_payment"]

    def test_scopes_that_share_a_source_flood_together_and_hold_their_shortages(self, office):
        office.configure("flood_rows = 3", currency='["CNY", "USD"]')
        ghosts = [pay(f"{currency}{n}", currency=currency) for currency in ("CNY", "USD") for n in range(2)]
        office.deliver([], ghosts)
        assert (office.ticket.flood.differences, len(office.ticket.flood.scopes)) == (4, 2)
        office.work()
        assert [(e["currency"], e["amount"]) for e in office.endpoint.events] == [
            ("CNY", None),
            ("USD", None),
        ]

    def test_nothing_is_automatic_until_every_scope_on_the_source_has_run(self, office, recon):
        office.enable(currency='["CNY", "USD"]')
        office.shop.deliver(1, [PAID], [UNPAID])
        office.endpoint.records = [dict(UNPAID)]
        for scope, effects in (("CNY", []), ("USD", ["book_payment"])):
            office.cli(recon, "", "run", "--date", day(1), "--scope", f"acme/wechat/{scope}")
            office.work()
            assert office.effects == effects
