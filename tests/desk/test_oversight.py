"""Holds, alerts and the audit log."""

import json
from datetime import timedelta

import pytest

from recon.desk import audit, holds, tickets
from recon.model.errors import NotAllowedError, UsageError
from recon.pipeline import stages
from recon.store import schema
from tests.channels.fakes import Scripted
from tests.desk.office import PAID, UNPAID
from tests.shop import ACCOUNT, SCOPE, day, pay, refund, toml


class TestHolds:
    def test_a_pending_shortage_holds_its_amount_and_a_confirmed_one_all(self, office):
        office.configure(grace=1)
        steps = [([], [PAID, refund("R", "O", "RF")], 1), ([], [], 2), ([PAID], [], 2)]
        for (bill, local, on), held in zip(steps, [1000, "all", 0], strict=True):
            office.deliver(bill, local, on)
            assert office.held() == held
            office.work()
            office.work()
        told = [(event["type"], event.get("amount")) for event in office.endpoint.events]
        assert told == [("hold_set", 1000), ("hold_set", None), ("hold_lifted", None)]

    def test_a_day_that_is_unreconciled_past_its_deadline_holds_all_though_nobody_ran_it(self, office):
        assert office.held() == 0
        office.now += timedelta(hours=2)
        assert office.held() == "all"
        office.deliver([], [])
        assert office.held() == 0

    def test_two_people_release_what_is_held_now_until_the_release_expires(self, office):
        office.deliver([], [PAID])
        release = office.decide(holds.request_release, office.chief, "acme", office.now + timedelta(hours=1))
        with pytest.raises(NotAllowedError, match="someone else"):
            office.decide(holds.approve_release, office.chief, release.id)
        assert office.held() == "all"
        office.decide(holds.approve_release, office.deputy, release.id)
        assert office.held() == 0
        office.deliver([], [PAID, pay("ANOTHER")])
        assert office.held() == "all"
        office.deliver([], [PAID])
        assert office.held() == 0
        office.now += timedelta(hours=1)
        assert office.held() == "all"

    def test_events_reach_a_merchant_that_was_down_in_their_order(self, office):
        office.endpoint.key = b"another"
        for local in ([PAID], []):
            office.deliver([], local)
            assert office.work(seconds=20).problems
        office.endpoint.key = type(office.endpoint)(None).key
        office.work(minutes=1)
        assert [event["type"] for event in office.endpoint.events] == ["hold_set", "hold_lifted"]


class TestAlerts:
    def test_confirmed_differences_are_grouped_by_category_and_sent_once(self, office):
        office.deliver([pay(f"M{n}") for n in range(30)] + [PAID], [UNPAID, pay("GHOST")])
        for _ in range(2):
            office.work()
        found = {
            a["category"]: (a["count"], a["amounts"], a["is_urgent"])
            for t in ("difference", "shortage")
            for a in office.alerts(t)
        }
        assert sorted(json.loads(seen.body)["type"] for seen in office.pager.requests) == [
            "difference",
            "difference",
            "shortage",
        ]
        assert found == {
            "missing_local": (30, {"CNY": 30_000}, False),
            "local_unpaid": (1, {"CNY": 1000}, False),
            "missing_channel": (1, {"CNY": 1000}, True),
        }

    def test_an_alert_waits_in_the_outbox_until_it_is_taken(self, office):
        office.deliver([PAID], [])
        office.pager.misbehave(500)
        assert [office.work(seconds=10).delivered for _ in range(4)] == [0, 0, 1, 0]
        first, again = office.pager.requests
        assert (first.body, first.headers["webhook-id"]) == (again.body, again.headers["webhook-id"])

    def test_an_alert_has_no_account_order_or_cell(self, office):
        office.deliver([pay("TXN-SECRET", "ORDER-SECRET")], [])
        office.deliver([pay("A", amount="CELL-SECRET")], [], on=2)
        office.work(days=2)
        sent = b"".join(seen.body for seen in office.pager.requests).decode()
        assert [len(office.alerts(type_)) for type_ in ("incomplete_bill", "late_bill", "sla_breach")] == [
            1,
            1,
            1,
        ]
        assert "SECRET" not in sent
        assert ACCOUNT not in sent

    def test_a_shortage_that_the_channel_denies_is_urgent_at_once_and_not_told_twice(self, office):
        office.connect().paid("O-LATE", "LATE", 1000)
        office.configure(grace=1)
        office.deliver([], [PAID, pay("LATE")])
        office.work()
        assert [(a["count"], a["is_urgent"]) for a in office.alerts("shortage")] == [(1, True)]
        office.deliver([pay("LATE")], [], on=2)
        office.work()
        assert len(office.alerts("shortage")) == 1

    def test_a_late_bill_is_alerted_and_asked_for_once(self, office, serve):
        bank = serve(Scripted({}))
        office.configure(toml({"late_bill": {"url": f"{bank.url}/again", "secret_env": "SHOP_SECRET"}}))
        for hours in (1, 2, 1):
            office.work(hours=hours)
        [asked] = bank.requests
        assert (json.loads(asked.body)["business_date"], len(office.alerts("late_bill"))) == (str(day(1)), 1)

    def test_the_sla_is_30_minutes_for_money_and_escalates_to_more_people(self, office, serve, monkeypatch):
        boss = serve(Scripted({}))
        monkeypatch.setenv("BOSS_URL", boss.url.replace("http", "json"))
        office.configure('sla.missing_local = "3h"', alerts={"escalate_env": "BOSS_URL"})
        office.deliver([pay("B"), PAID], [UNPAID, pay("GHOST")])
        assert [(t.due_at - office.now) / timedelta(hours=1) for t in office.tickets()] == [24, 0.5, 3]
        seen = [
            (office.work(minutes=minutes) and len(office.alerts("sla_breach")), len(boss.requests))
            for minutes in (29, 1, 29, 1, 59, 1)
        ]
        assert seen == [(0, 0), (1, 0), (1, 0), (2, 1), (2, 1), (3, 2)]
        assert "level 2" in json.loads(boss.requests[0].body)["title"]

    def test_a_backlog_is_alerted_once_a_day(self, office):
        office.configure(alerts={"backlog": 1})
        office.deliver([pay("A"), pay("B")], [])
        assert [office.work(hours=hours) and len(office.alerts("backlog")) for hours in (0, 1, 24)] == [
            1,
            1,
            2,
        ]

    @pytest.mark.parametrize(("usual", "alerts"), [(2, 1), (5, 0)])
    def test_a_rate_that_jumps_against_recent_days_is_alerted(self, office, usual, alerts):
        for on, lost in enumerate([usual, usual, usual, 12], 1):
            bill = [pay(f"T{on}-{n}") for n in range(50)]
            office.deliver(bill, bill[lost:], on)
        office.work()
        assert len(office.alerts("rate_jump")) == alerts

    def test_an_approved_action_that_cannot_go_out_is_alerted_as_stuck(self, office):
        office.reconcile([], [PAID])
        office.sign_twice()
        office.endpoint.key = b"another"
        assert [office.work(minutes=20) and len(office.alerts("stuck_action")) for _ in range(3)] == [0, 1, 1]


class TestAudit:
    @pytest.fixture
    def tamper(self, office):
        office.reconcile([], [PAID])
        office.sign_twice()
        office.work()
        for text in ("one", "two"):
            tickets.comment(office.desk, office.clerk, [office.ticket.id], text)

        def tamper(script, head=None):
            with office.desk.control.writer.begin() as connection:
                for statement in filter(None, script.split(";")):
                    connection.exec_driver_sql(statement)
            return "\n".join(audit.verify(office.desk.control, head).findings)

        return tamper

    def test_every_change_says_who_when_and_why(self, office, tamper):
        people = [(e["actor"], e["event"], e["why"]) for e in office.history() if e["actor"] != "(recon)"]
        assert people == [
            ("clerk", "processing", "reverse_record: because"),
            ("clerk", "requested", "because"),
            ("chief", "approved", "because"),
            ("clerk", "comment", "one"),
            ("clerk", "comment", "two"),
        ]
        assert tamper("") == ""

    @pytest.mark.parametrize(
        ("script", "finding"),
        [
            ("update audit set actor = 'deputy' where event = 'approved'", "was edited"),
            ("update audit set why = 'x' where seq = 1", "entry 1 was edited"),
            ("delete from audit where why = 'one'", "are missing"),
            (
                "update audit set seq = -seq where seq < 3; update audit set seq = 3 + seq where seq < 0",
                "or moved",
            ),
            (
                "update actions set record = replace(record, 'chief', 'deputy')",
                "is not what its history makes it",
            ),
            ("update tickets set is_shortage = false", "is not what its history makes it"),
            ("delete from tickets", "is not what its history makes it"),
            ("insert into users select 'x', seq, record, 'hash' from users limit 1", "have no history"),
        ],
    )
    def test_tampering_shows(self, tamper, script, finding):
        assert finding in tamper(script)

    def test_a_cut_tail_shows_against_the_head_in_a_daily_report(self, office, tamper):
        office.work(days=1)
        report = office.alerts("daily_report")[-1]["items"][0]["figures"]
        assert tamper("", report["audit_head"]) == ""
        assert "tail was cut" in tamper(
            f"delete from audit where seq >= {report['audit_entries']}", report["audit_head"]
        )

    @pytest.mark.parametrize("finding", ["altered", "missing"])
    def test_an_altered_or_missing_raw_file_shows(self, office, tamper, finding):
        raw = office.desk.run.lake.raw(office.shop.run()[0].snapshots["local"].files[0].sha256)
        content = raw.read_bytes()
        raw.unlink()
        if finding == "altered":
            raw.write_bytes(content.replace(b"10.00", b"11.00"))
        assert f"inbox/local/2026-12-01.csv {'was' if finding == 'altered' else 'is'} {finding}" in tamper("")

    def test_no_token_is_stored(self, office, tamper):
        stored = b"".join(path.read_bytes() for path in (office.shop.root / "var").glob("*.*"))
        with office.desk.reading() as reader:
            for table in schema.metadata.sorted_tables:
                stored += repr(reader.connection.execute(table.select()).all()).encode()
        assert b"clerk" in stored
        assert not any(token.encode() in stored for token in office.tokens.values())


def test_a_release_does_not_cover_a_shortage_that_has_grown(office):
    office.deliver([], [PAID])
    release = office.decide(holds.request_release, office.clerk, "acme", office.now + timedelta(hours=1))
    office.decide(holds.approve_release, office.chief, release.id)
    office.deliver([], [PAID | {"amount": "9000.00"}])
    assert office.held() == "all"


def test_a_shortage_that_had_its_ticket_before_a_flood_is_held_once(office):
    office.configure("flood_rows = 2", grace=1)
    office.deliver([], [PAID])
    office.deliver([], [PAID, pay("A"), pay("B")])
    assert office.held() == 3000


@pytest.mark.parametrize("is_under_way", [False, True])
def test_a_ticket_that_turns_into_a_shortage_is_alerted_and_gets_its_sla(office, is_under_way):
    office.enable()
    office.reconcile([PAID], [UNPAID])
    if is_under_way:
        office.work()
    office.deliver([], [PAID])
    office.work()
    assert (len(office.alerts("shortage")), office.ticket.due_at) == (1, office.now + timedelta(minutes=30))


def test_a_stuck_action_is_alerted_even_for_a_day_of_history(office):
    office.configure(f"live_from = {day(2)}")
    office.reconcile([], [PAID])
    office.sign_twice()
    office.endpoint.key = b"another"
    office.work(minutes=31)
    assert len(office.alerts("stuck_action")) == 1


def test_a_hold_is_not_lifted_between_a_split_and_its_tickets(office):
    office.configure("flood_rows = 1")
    office.deliver([], [pay("A"), pay("B")])
    office.work()
    tickets.split(office.desk, office.chief, office.ticket.id, "they are real")
    holds.announce(office.desk)
    office.work()
    assert [event["type"] for event in office.endpoint.events] == ["hold_set"]


def test_a_scope_that_cannot_be_cleared_stops_no_alert_or_hold(office, monkeypatch):
    def fail(*_):
        raise UsageError("its password is not set")

    office.deliver([], [PAID])
    with office.desk.change() as journal:
        office.desk.run.mark_dirty(journal.connection, SCOPE, [day(1)])
    monkeypatch.setattr(stages, "look_up", fail)
    assert office.work().problems == [f"{SCOPE}: its password is not set"]
    assert (len(office.alerts("shortage")), len(office.endpoint.events)) == (1, 1)
