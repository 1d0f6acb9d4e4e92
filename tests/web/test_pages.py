import csv
import gzip
import io
import re

import pytest

from recon.desk import approvals
from recon.pipeline import raw_lines
from recon.store import id_index
from tests.desk.office import CLOSED, PAID, UNPAID
from tests.shop import SCOPE, day, noon, pay, wechat_bill
from tests.web.site import DAY, hidden_fields, text_of

CUSTOMER = {"用户标识": "oUpF8uMuAJO_M2pxb1Q9", "商品名称": "寄往朝阳区 13800138000"}


def ticked(browser, path="/tickets"):
    return re.findall(r'name="ticket" value="([^"]+)"', browser.get(path).text)


def test_the_calendar_tells_late_and_incomplete_days_from_those_not_yet_due(store, site):
    office = site.office
    office.reconcile([pay("A", amount="12.34")], [], on=1)
    office.reconcile([], [], on=2)
    office.shop.file("bill", 3).write_text("no table")
    office.shop.run(3)
    office.now = noon(6)
    browser = site.browser("clerk")
    page = browser.get("/")
    assert re.findall(r'<a class="cell (\w+)"', page.text) == [
        "confirmed",
        "matched",
        "incomplete",
        "late",
        "waiting",
    ]
    assert "Money at risk 12.34 CNY 1 confirmed, 0 pending Days past their deadline 2" in text_of(page)
    assert "it has not been run" in browser.read(f"/days/{SCOPE}/{day(4)}")
    assert [browser.get(f"/days/{SCOPE}/{on}").status_code for on in (day(0), day(7), "soon")] == [404] * 3


def test_a_day_is_run_again_and_shows_what_its_new_version_changed(site):
    site.office.reconcile([pay("A"), pay("B", amount="5.00")], [pay("A")])
    site.office.shop.write("local", [pay("A"), pay("B", amount="5.00")])
    browser = site.browser("clerk")
    assert "Money at risk 5.00 CNY" in browser.read(DAY)
    page = browser.submit(f"{DAY}/run")
    assert "Money at risk 0.00 CNY" in text_of(page)
    assert "1 added, 0 removed, 0 changed; net 5.00 CNY" in text_of(page)
    assert "2026-12-01 0 0.00 CNY 1 5.00 CNY 1 5.00 CNY 0 0.00 CNY" in text_of(page)
    assert "partition=2026-12-01%7Cacme%2Fwechat%2FCNY" in page.text
    assert site.office.ticket.state == "closed"


@pytest.mark.parametrize("is_large", [False, True])
def test_a_raw_line_is_the_archived_one_and_a_viewer_gets_it_masked(site, monkeypatch, is_large):
    office, text = site.office, wechat_bill([pay("T0"), PAID | CUSTOMER])
    office.configure(bill_format="wechat_trade")
    office.shop.write("local", [pay("T0"), PAID | {"amount": "9.00"}])
    bill = office.shop.file("bill")
    bill.write_bytes(gzip.compress(text[1:].encode("gbk")) if is_large else text.encode())
    monkeypatch.setattr(raw_lines, "SMALL_BYTES", 0 if is_large else 10**6)
    office.shop.run(1)
    office.work()
    bill.write_bytes(wechat_bill([PAID | CUSTOMER, pay("T0")]).encode())
    office.shop.run(1)
    site.add("auditor", "viewer")
    whole, masked = (site.browser(name).get(f"/tickets/{office.ticket.id}") for name in ("clerk", "auditor"))
    assert text.splitlines()[2] in whole.text
    assert re.findall(r'class="differs"><th scope="row">(\w+)', whole.text) == ["Amount"]
    assert "`T1,`O,`•••," in masked.text
    assert [word for word in ("oUpF8", "朝阳", "13800138000") if word in masked.text] == []
    assert 'name="move"' not in masked.text


def test_text_from_files_and_people_stays_text_on_pages_and_in_exports(site):
    hostile, long_id = '=1+1"><img src=x>', "4200001234202612010000000001"
    site.office.reconcile([pay(long_id, hostile, "12.50"), pay("B")], [])
    browser, ticket = site.browser("chief"), site.office.tickets()[0]
    browser.submit("/tickets/move", ticket=ticket.id, move="request", why=hostile)
    for path in ("/tickets", f"/tickets/{ticket.id}", DAY, "/approvals", f"/search?q={long_id}"):
        assert hostile in browser.read(path)
        assert "<img src=x" not in browser.get(path).text

    def exported(**fields):
        return list(
            csv.DictReader(
                io.StringIO(browser.submit("/tickets/export", **fields).content.decode("utf-8-sig"))
            )
        )

    [row] = exported(ticket=f"{ticket.id}@1")
    assert (row["order_id"], row["channel_txn_id"], row["amount"]) == (f"'{hostile}", f"'{long_id}", "12.50")
    assert [len(exported(everything="true", filter=asked)) for asked in ("limit=1", "state=processing")] == [
        2,
        1,
    ]


def test_a_bulk_move_holds_for_all_or_none_and_only_for_what_was_shown(site):
    office, rows = site.office, [pay("A"), pay("B")]
    office.reconcile(rows, [row | {"amount": "9.50"} for row in rows])
    browser = site.browser("clerk")
    shown = ticked(browser)
    office.reconcile(rows, [rows[0] | {"amount": "9.50"}, rows[1] | {"amount": "9.10"}])
    assert "new evidence" in text_of(
        browser.submit("/tickets/move", ticket=shown, move="write_off", why="small")
    )
    assert "is void" in text_of(browser.submit("/tickets/move", ticket=shown, move="request", why="fix"))
    assert "tick the tickets" in text_of(
        browser.submit("/tickets/move", everything="true", move="write_off", why="all")
    )
    browser.submit("/tickets/move", everything="true", move="assign", owner="chief")
    assert [(ticket.state, ticket.owner) for ticket in office.tickets()] == [("confirmed", "chief")] * 2
    browser.submit("/tickets/move", ticket=ticked(browser), move="write_off", why="small")
    assert "No ticket fits" in browser.read("/tickets")
    assert [ticket.root_cause for ticket in office.tickets()] == ["written_off"] * 2


def test_a_suggested_partner_is_paired_from_the_ticket(site):
    site.office.reconcile([pay("T1", "SO-1001")], [pay(None, "SO-1010", id="L1")])
    browser, path = site.browser("clerk"), f"/tickets/{site.office.tickets()[0].id}"
    page = browser.get(path)
    [partner] = re.findall(r'name="partners" value="(\w+)"', page.text)
    done = browser.submit(
        "/tickets/move", on=path, **hidden_fields(page), partners=[partner, ""], move="pair", why="typo"
    )
    assert "Root cause Wrong reference" in text_of(done)
    assert 'value="withdraw"' in done.text


def test_a_search_finds_an_orders_rows_on_any_day_and_forgets_those_that_a_new_version_lacks(
    site, monkeypatch
):
    monkeypatch.setattr(id_index, "BLOCK_ROWS", 2)
    monkeypatch.setattr(id_index, "SEGMENT_ROWS", 12)
    office, browser, others = site.office, site.browser("clerk"), [pay(f"X{n}") for n in range(4)]
    office.reconcile([*others, pay("GONE")], [*others, pay("T1", "ORDER")])
    assert "line 6" in browser.read("/search?q=GONE")
    office.reconcile(others, [*others, pay("T1", "ORDER")])
    office.reconcile([pay("T1", "ORDER")], [], on=2)
    for text in ("ORDER", " `T1 ", "L-T1", office.tickets()[0].id):
        page = browser.read(f"/search?q={text}")
        assert re.findall(r"inbox/(\w+)/2026-12-0(\d).csv, line (\d)", page) == [
            ("local", "1", "6"),
            ("bill", "2", "2"),
        ]
        assert "Timing" in page
    gone = browser.read("/search?q=GONE")
    assert ("Not in your records" in gone, "line 6" in gone) == (True, False)
    assert "No matched day has this id" in browser.read("/search?q=order")


class TestUpload:
    def upload(self, browser, text, name="bill.csv"):
        return browser.submit(
            "/upload", {"file": (name, text.encode())}, source=f"{SCOPE} bill", day="2026-12-01"
        )

    def accept(self, browser, preview, **changes):
        return browser.submit(
            "/upload/accept", **hidden_fields(preview) | {"why": "from the portal"} | changes
        )

    def test_it_is_previewed_then_stands_until_the_source_has_something_new(self, site):
        office, whole = site.office, wechat_bill([PAID])
        office.enable(bill_format="wechat_trade")
        office.shop.write("local", [UNPAID])
        office.endpoint.records = [dict(UNPAID)]
        office.shop.file("bill").write_text(whole[:-40])
        assert office.shop.statuses(1) == ["incomplete"]
        browser = site.browser("clerk")
        for wrong in (whole[:-40], wechat_bill([PAID], on=2)):
            refused = self.upload(browser, wrong)
            assert ("bill.csv, line" in text_of(refused), "/upload/accept" in refused.text) == (True, False)
        preview = self.upload(browser, whole, "../../bill.csv")
        assert "Payment Succeeded 1 10.00 CNY" in text_of(preview)
        assert office.shop.statuses(1) == ["incomplete"]
        assert "no longer kept" in text_of(self.accept(browser, preview, source=f"{SCOPE} local"))
        assert "uploaded bill.csv" in text_of(self.accept(browser, preview))
        assert office.shop.statuses(1) == ["matched"]
        office.shop.file("bill").unlink()
        office.enable(bill_format="wechat_trade", bill='encoding = "utf-8"')
        assert office.shop.statuses(1) == ["matched"]
        office.work()
        assert (office.effects, office.action.needs) == ([], 2)
        office.shop.write("bill", [PAID, pay("T2")])
        assert office.shop.run(1)[0].summary()["channel_rows"] == 2

    def test_it_takes_two_people_to_lift_a_hold_or_to_set_aside_a_sources_own_file(self, site):
        office, clerk, chief = site.office, site.browser("clerk"), site.browser("chief")
        office.configure(bill_format="wechat_trade")
        office.shop.deliver(1, [], [PAID])
        assert "Its source has a file of its own" in text_of(self.upload(clerk, wechat_bill([PAID])))
        office.reconcile([], [PAID])
        page = self.accept(chief, self.upload(chief, bill := wechat_bill([PAID])))
        assert ("this file may lift that" in text_of(page), office.held()) == (True, "all")
        [path] = re.findall(r'action="(/upload/\w+)"', page.text)
        assert "someone else must approve" in text_of(chief.submit(path, move="approve", why="mine"))
        assert clerk.submit(path, move="approve", why="his").status_code == 403
        deputy = site.browser("deputy")
        assert deputy.get(path).content == bill.encode()
        deputy.submit(path, move="approve", why="as on the portal")
        assert (office.held(), office.ticket.resolution) == (0, "manual")

    def test_a_table_of_another_day_or_currency_or_with_no_rows_is_doubted(self, site):
        clerk, header = site.browser("clerk"), "order_id,amount,currency,occurred_at\n"
        for row, doubt in (
            ("O,1,CNY,2026-12-01 23:59:59", "Accept and reconcile"),
            ("O,1,CNY,2026-12-02 00:00:00", "None of its rows has a time on this day"),
            ("O,1,USD,2026-12-01 12:00:00", "None of its rows is in this scope's currency"),
            ("", "It has no rows"),
        ):
            assert doubt in text_of(self.upload(clerk, header + row))


def test_a_viewer_is_not_shown_what_a_reason_quotes(site):
    site.office.reconcile([pay("A", amount="someone's@example.com")], [])
    site.add("auditor", "viewer")
    for name, is_shown in (("clerk", True), ("auditor", False)):
        replies = site.browser(name).get(DAY), site.api(name).get(DAY), site.api(name).get("/days")
        assert [("example.com" in r.text, "line 2" in r.text) for r in replies] == [(is_shown, True)] * 3


def test_a_stale_queue_approves_no_action_that_it_did_not_show(site):
    site.office.reconcile([PAID | {"order_id": None}], [])
    chief = site.browser("chief")
    shown = ticked(chief)
    site.office.decide(approvals.request, site.office.clerk, [site.office.ticket.id], name="refund")
    assert "no action that waits" in text_of(
        chief.submit("/tickets/move", ticket=shown, move="approve", why="ok")
    )
    assert site.office.action.state == "requested"
    assert [run["state"] for run in site.api("chief").get("/runs").json()["items"]].count("failed") == 0


def test_a_period_is_closed_by_two_people_and_its_evidence_verifies(site, recon, tmp_path):
    site.office.reconcile([PAID], [CLOSED])
    site.office.decide(approvals.request, site.office.clerk, [site.office.ticket.id])
    clerk, chief = site.browser("clerk"), site.browser("chief")
    assert "Days are not matched" in clerk.read("/close?day=2026-12-01&whole_month=true")
    form = hidden_fields(clerk.get("/close?day=2026-12-01")) | {"why": "day end"}
    assert "carry them forward" in text_of(clerk.submit("/close", **form))
    path = clerk.submit("/close", **form, carry="true").url.path
    assert "Approvals 2" in chief.read("/approvals")
    chief.submit(path, move="approve", why="agreed")
    assert "This day is closed" in clerk.read(DAY)
    (tmp_path / "bundle.zip").write_bytes(clerk.submit(f"{path}/bundle").content)
    assert recon("bundle", "verify", tmp_path / "bundle.zip")[0] == 0
    site.office.reconcile([PAID, pay("T2")], [CLOSED])
    [ticket] = site.office.tickets(categories=["reissued_bill"])
    assert "1 added, 0 removed" in clerk.read(f"/tickets/{ticket.id}")
    assert site.api("clerk").get(f"/tickets/{ticket.id}").json()["reissues"][0]["change"]["added"] == 1
