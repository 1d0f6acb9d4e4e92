from dataclasses import astuple
from datetime import timedelta

import pytest

from recon.capture import share
from recon.desk import audit, closing, decisions, tickets, users
from recon.model.errors import NotAllowedError, UsageError
from recon.pipeline.arrivals import Arrivals
from recon.reports import bundle, bundle_check
from recon.store.run import utc_now
from tests.close.books import Books
from tests.desk.office import PAID, UNPAID, Office
from tests.shop import SCOPE, day, pay, wechat_bill

A, B = pay("A"), pay("B", amount="7.00")


def blockers(books, first, last):
    return [astuple(each) for each in closing.standing(books.desk, [], day(first), day(last)).blockers]


def test_a_close_takes_matched_days_in_order_two_people_and_an_express_carry(books):
    books.deliver(1, [A, B], [A])
    books.deliver(2, [], [])
    assert blockers(books, 2, 3) == [("earlier_open", SCOPE, 1), ("not_matched", SCOPE, 1)]
    for period, options, cause in (
        ((2, 2), {"carry": True}, "1 day before the period"),
        ((1, 3), {"carry": True}, "must be matched"),
        ((1, 1), {}, "open differences: 1"),
        ((1, 1), {"carry": True, "seen": "something else"}, "just changed"),
    ):
        with pytest.raises(NotAllowedError, match=cause):
            books.request(*period, **options)
    requested = closing.request(books.desk, books.chief, [SCOPE], day(1), day(1), "day end", True)
    for user, cause in ((books.chief, "someone else"), (books.clerk, "role approver")):
        with pytest.raises(NotAllowedError, match=cause):
            closing.approve(books.desk, user, requested.id, "fine")
    with pytest.raises(NotAllowedError, match="role approver"):
        closing.reject(books.desk, books.clerk, requested.id, "no")
    assert not books.day().is_closed
    closed = closing.approve(books.desk, books.hire("deputy", "approver"), requested.id, "fine")
    assert (closed.signers, closed.carried[0].amount) == (("chief", "deputy"), 700)
    assert books.day().summary()["status"] == "closed"
    for period, cause in (((1, 1), "closed already"), ((1, 2), "open differences: 1")):
        with pytest.raises(NotAllowedError, match=cause):
            books.request(*period)
    assert books.close(1, 2).days == 1
    assert audit.verify(books.desk.control).findings == []


def test_the_second_signer_signs_what_the_first_saw_and_only_while_the_first_stands(books):
    books.deliver(1, [A], [A])

    def swap_the_rows():
        books.deliver(1, [pay("C")], [pay("C")])

    def remove_and_rehire():
        users.remove(books.desk, "test", "clerk")
        books.clerk = books.hire("clerk", "operator")

    for event, cause in (
        (swap_the_rows, "has changed since clerk"),
        (remove_and_rehire, "has been removed"),
        (lambda: books.hire("clerk", "viewer"), "no longer may"),
    ):
        requested = books.request()
        event()
        with pytest.raises(NotAllowedError, match=f"void.*{cause}"):
            books.approve(requested)
        with books.desk.reading() as reader:
            assert (closing.waiting(reader), books.day().is_closed) == ([], False)
    books.clerk = books.hire("clerk", "operator")
    requested = books.request()
    books.run(1)
    assert books.approve(requested).state == "approved"


def test_a_bill_that_arrives_during_the_second_signature_is_a_reissue(books, monkeypatch):
    books.deliver(1, [A], [A])
    requested, captured = books.request(), share.with_own_totals
    monkeypatch.setattr(
        share, "with_own_totals", lambda *arguments: books.approve(requested) and captured(*arguments)
    )
    books.deliver(1, [A, B], [A])
    assert [ticket.category for ticket in books.tickets()] == ["reissued_bill"]
    assert books.day().matching == books.day().closed.result.matching


def test_a_reissued_bill_has_one_ticket_and_takes_effect_only_after_a_reopening(store, books, tmp_path):
    books.configure(bill_format="wechat_trade")
    books.deliver(1, [A, B], [A, B])
    books.deliver(2, [], [])
    first, second = books.close(1, 1), books.close(2, 2)
    books.deliver(1, [B, A], [A, B])
    assert books.tickets() == []
    books.shop.file("bill").write_text(wechat_bill([A, B])[:-60])
    books.run(1)
    [ticket] = books.tickets()
    assert (ticket.state, bool(ticket.reissues[0].reason), books.day().status) == (
        "confirmed",
        True,
        "matched",
    )
    books.deliver(1, [A, B], [A, B])
    assert books.tickets()[0].state == "closed"
    books.deliver(1, [A], [A, B])
    books.run(1, again=True)
    [ticket] = books.tickets()
    [reissue] = ticket.reissues
    assert (ticket.state, reissue.change.amount, books.day().open_differences) == ("confirmed", -700, 0)
    assert (
        books.desk.run.lake.raw(reissue.files[0].sha256).read_bytes() == books.shop.file("bill").read_bytes()
    )

    reopening = books.reopen(1)
    assert (reopening.last_date, reopening.reopens) == (day(2), (first.id, second.id))
    assert (blockers(books, 1, 2), books.tickets()[0].state) == ([("not_matched", SCOPE, 1)], "confirmed")
    books.shop.file("bill").unlink()
    books.run(1)
    assert {t.category: t.state for t in books.tickets()} == {
        "reissued_bill": "closed",
        "missing_channel": "confirmed",
    }
    assert books.statement(1, 2).accounts[0].closing == 1000
    bundle.write(books.desk, books.close(1, 2).id, tmp_path / "bundle.zip")
    assert bundle_check.verify(tmp_path / "bundle.zip").findings == []


def test_a_shared_bill_is_reissued_only_for_those_whose_rows_it_changes(shop, stack, lazy_views):
    merchants = ", ".join(f'{{ merchant = "{name}", sub_account = "{name}" }}' for name in ("north", "south"))
    own_records = {"format": "table", "path": "inbox/local/{merchant}.{date}.csv"}
    shop.configure(
        merchant=f"merchants = [{merchants}]", bill_format="wechat_trade", local_source=own_records
    )
    for name in ("north", "south"):
        (shop.root / f"inbox/local/{name}.{day(1)}.csv").write_text(
            f"id,channel_txn_id,amount\n1,{name},10\n"
        )
    books, rows = Books(shop, stack), [pay(name) | {"特约商户号": name} for name in ("north", "south")]
    shop.write("bill", rows)
    books.run(1)
    northerner = books.hire("northerner", "approver", ("north",))
    requested = books.request()
    with pytest.raises(UsageError, match="there is no close"):
        closing.approve(books.desk, northerner, requested.id, "fine")
    books.approve(requested)
    shop.file("bill").write_text(wechat_bill(rows)[:-60])
    books.run(1)
    assert [ticket.merchant for ticket in books.tickets()] == ["_unclaimed"]
    shop.write("bill", [rows[0] | {"amount": "11.00"}, rows[1]])
    books.run(1)
    assert [ticket.merchant for ticket in books.tickets() if ticket.is_open] == ["north"]
    books.chief = northerner
    books.reopen(1, ["north/wechat/CNY"])
    assert [day.is_closed for day in books.desk.control.days()] == [True, False, True]


def test_carried_items_end_in_the_first_open_day(books):
    books.configure(rules="grace_days = 0\nwrite_off_limit = 5")
    books.deliver(1, [A, B], [B | {"amount": "6.00"}])
    books.close()
    [signed] = books.proof()
    [mismatch] = books.tickets("amount_mismatch")
    decisions.write_off(books.desk, books.clerk, [mismatch.id], "small", "rounding")
    books.deliver(1, [A, B], [B | {"amount": "6.00"}, pay("X", amount="3.00")])
    books.deliver(3, [], [A])
    moved = [(p.business_date, p.new_amount, p.cleared_amount, p.open_amount) for p in books.proof(2)]
    assert (books.proof()[0], moved) == (signed, [(day(2), 300, 100, 1300), (day(3), 0, 1000, 300)])
    assert [ticket.category for ticket in books.tickets() if ticket.is_open] == ["missing_channel"]
    assert books.shop.sql("select status, confirmed, open_amount from days order by business_date")[0] == (
        "closed",
        2,
        1100,
    )
    assert books.shop.sql("select open_amount from open_items order by business_date") == [
        (1100,),
        (1300,),
        (300,),
    ]
    assert books.shop.sql("select open_amount from ageing") == [(300,)]


def test_a_carried_item_is_fixed_but_not_on_a_bill_that_has_been_reissued(shop, serve, stack, lazy_views):
    office = Office(shop, serve, stack)
    office.reconcile([PAID], [UNPAID])
    requested = closing.request(office.desk, office.clerk, [], day(1), day(1), "day end", True)
    closing.approve(office.desk, office.chief, requested.id, "fine")
    ticket = office.ticket
    office.deliver([PAID, B], [UNPAID])
    office.sign_twice(ticket)
    office.work()
    assert (office.effects, "has been reissued" in office.action.note) == ([], True)
    [reissued] = office.tickets(categories=["reissued_bill"])
    office.decide(tickets.dismiss, office.chief, [reissued.id], root_cause="channel_error")
    office.work()
    office.export(2)
    assert (office.effects, office.tickets()[0].state) == (["book_payment"], "closed")


def test_history_need_not_be_closed_first_and_what_it_brings_later_is_a_correction(books):
    books.configure(start="2020-01-01", rules=f"grace_days = 0\nlive_from = {day(3)}")
    books.deliver(1, [A], [A])
    books.deliver(3, [], [])
    books.close(1, 1)
    assert blockers(books, 4, 4) == [("earlier_open", SCOPE, 1), ("not_matched", SCOPE, 1)]
    books.close(3, 3)
    signed = books.statement(3, 3), books.proof(3, 3)
    books.deliver(2, [B], [])
    assert (books.statement(3, 3), books.proof(3, 3)) == signed
    [account], [proof] = books.statement(4, 4).accounts, books.proof(4, 4)
    assert (account.lines["corrections"], account.closing, proof.open_amount) == (700, 1700, 700)


def test_the_sensor_runs_a_reopened_day_whose_sources_changed_while_it_was_closed(books):
    def due():
        later = utc_now() + timedelta(days=365)
        arrivals = Arrivals(books.desk.run.workspace, books.desk.control, {}, later)
        return [each.business_date.day for each in arrivals.sweep(None)[0]]

    books.configure(bill_format="wechat_trade")
    for on in (1, 2, 3):
        books.deliver(on, [pay(f"T{on}")], [pay(f"T{on}")])
    books.close(1, 3)
    books.shop.write("bill", [pay("T1") | {"应结订单金额": "9.00"}], 1)
    books.shop.write("local", [pay("T2", amount="ten")], 2)
    assert due() == [1, 2]
    books.run(1, 2)
    assert (due(), [ticket.category for ticket in books.tickets()]) == ([], ["reissued_bill"])
    books.reopen(1)
    assert (due(), blockers(books, 1, 3)) == ([1, 2], [("not_matched", SCOPE, 2)])
    books.run(1, 2)
    assert (due(), books.day(2).status, books.statement().accounts[0].closing) == ([], "incomplete", 900)
