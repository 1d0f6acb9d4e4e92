"""The report of a period says what the views say, of its own scopes, and how far that can be trusted."""

import csv
import re
from decimal import Decimal

import openpyxl
import pytest

from recon.desk import closing, discretion
from recon.desk.desk import Desk
from recon.model.oversight import User
from recon.reports import findings, period, period_tables
from recon.store.control import Control
from recon.store.run import Run
from tests.capture.test_platform import bill_of
from tests.desk.office import Office
from tests.reports.test_writers import Page
from tests.shop import COLUMNS, SCOPE, day, noon, pay, refund, toml

pytestmark = pytest.mark.usefixtures("lazy_views")

MARKS = {"north": "101", "south": "102"}
LONG_ID = "04200001234202612011234567890"


def report(shop, first, last, *globs, language="en"):
    """Each sheet's rows, by its header."""
    workspace, target = shop.workspace, shop.root / "report.xlsx"
    scopes = workspace.matching(globs)
    period.write(Control(workspace.var), scopes, day(first), day(last), target, "xlsx", language, noon(9))
    tables = {}
    for sheet in openpyxl.load_workbook(target):
        rows = [[Decimal(str(v)) if isinstance(v, float) else v for v in row] for row in sheet.values]
        start = next(n for n, row in enumerate(rows) if row[2])
        tables[sheet.title] = [
            dict(zip(rows[start], row, strict=True)) for row in rows[start + 1 :] if row[1]
        ]
        tables["text"] = tables.get("text", "") + str(rows)
    return tables


def cells(rows, *labels):
    return [tuple(row[label] for label in labels) for row in rows]


def test_a_period_has_every_day_and_difference_and_says_which_totals_are_provisional(shop, recon):
    shop.deliver(
        1, [pay("A"), refund("R", "O-A", "RF", "25.00"), pay("DUP")], [pay("A"), pay("DUP"), pay("CUT")]
    )
    shop.deliver(
        2, [pay("CUT"), pay("DUP"), pay(LONG_ID, "=1+1", "7.50")], [refund("R", "O-A", "RF", "25.00")]
    )
    shop.deliver(3, [pay("USD", currency="USD")], [pay("USD"), pay("GHOST", amount="3.00")])
    shop.deliver(5, [pay("X", amount="ten")], [])
    shop.run(1, 2, 3, 5)
    tables = report(shop, 1, 5)
    assert cells(
        tables["Days"], "Status", "Figures are", "Bill rows", "Bill amount", "Pending", "Confirmed"
    ) == [
        ("Matched", "Firm", 3, -5, 0, 0),
        ("Matched", "Firm", 3, Decimal("27.5"), 0, 2),
        ("Matched", "Provisional", 1, 0, 1, 1),
        ("Not run", "Provisional", None, None, None, None),
        ("Incomplete", "Provisional", None, None, None, None),
    ]
    matched = "select count(*), sum(channel_amount_major) from matches where category is null"
    assert cells(tables["Summary"], "Matched", "Matched amount") == shop.sql(matched) == [(4, 5)]
    assert cells(tables["Summary"], "Days reconciled", "Figures are", "Pending amount") == [
        ("3 / 5", "Provisional", 3)
    ]
    for state in ("confirmed", "pending", "cleared"):
        listed = cells(tables[f"{state.title()} differences"], "Difference id", "In question")
        viewed = shop.sql(f"select difference_id, amount_major from differences where state = '{state}'")
        assert sorted(listed) == sorted(viewed)
    confirmed = cells(tables["Confirmed differences"], "Order or subject", "Channel's id", "Bill amount")
    assert confirmed[1:] == [("=1+1", LONG_ID, Decimal("7.5")), ("O-USD", "USD", "10.00 USD")]
    assert ("USD", 1, 10) in cells(tables["Totals by kind"], "Currency", "Bill rows", "Bill amount")
    assert "line 2: amount is '•••'" in tables["Completeness"][-2]["Reason"]

    # Open items are carried over days that were never run, and so is the doubt.
    [(rows, amount)] = shop.sql(
        f"select open_rows, open_amount_major from open_items where business_date = '{day(3)}'"
    )
    later = report(shop, 4, 5)["Open items"]
    assert cells(later, "Opening", "Open amount", "Figures are") == [(rows, amount, "Provisional")] * 3
    firm = report(shop, 1, 2)
    assert "Provisional" not in firm["text"]
    assert cells(firm["Open items"], "Open")[-1] == (2,)

    out = shop.root / "month.HTML"
    arguments = "--workspace", shop.root, "report", "--month", "2026-12", "--language", "zh", "--out", out
    code, said, _ = recon(*arguments, "--json")
    assert (code, said["days"], said["confirmed"], said["is_provisional"]) == (0, 31, 3, True)
    assert [SCOPE, "2026-12-31", "未运行", "暂定", *[""] * 10] in Page(out.read_text("utf-8")).rows


def test_a_sub_merchant_sees_nothing_of_the_others_and_currencies_are_never_added(shop, monkeypatch):
    merchants = toml({"merchants": [{"merchant": name, "sub_account": mark} for name, mark in MARKS.items()]})
    shop.configure(merchant=merchants, bill_format="wechat_trade", rules="grace_days = 0")
    ours, theirs = ("101", pay("A")), ("102", pay("THEIRS", amount="777.00"))
    shop.file("bill", 1).write_bytes(bill_of([ours, theirs, ("101", pay("ASTRAY"))]))
    shop.file("bill", 2).write_bytes(bill_of([ours, theirs], 2).replace(b"`787.00", b"`787.01", 1))
    for on in (1, 2):
        with shop.file("local", on).open("w", newline="") as file:
            writer = csv.DictWriter(file, [*COLUMNS, "sub_account"])
            writer.writeheader()
            records = [ours, ("102", pay("ASTRAY", id="THEIR-RECORD"))] if on == 1 else []
            writer.writerows(row | {"sub_account": account} for account, row in records)
    shop.run(1, 2)
    secrets = ["south", "THEIRS", "THEIR-RECORD", "777", "787.01"]
    north = report(shop, 1, 2, "north/*/*")
    assert cells(north["Summary"], "Bill rows", "Bill amount", "Confirmed") == [(2, 20, 1)]
    words = set(re.findall(r"[A-Za-z-]+|(?<!\w)[\d.]+(?!\w)", north["text"]))
    assert words.isdisjoint(secrets)
    for names in (("north", "_unclaimed"), ("north", "south", "_unclaimed")):
        text = report(shop, 1, 2, *(f"{name}/*/*" for name in names))["text"]
        with Run.start(shop.workspace, "test") as run:
            desk = Desk(run, User.model_construct(role="operator", merchants=names))
            shown = discretion.day(desk, run.control.day("north/wechat/CNY", day(2))).reason
        assert ("787.01" in text, "787.01" in shown, "THEIR-RECORD" in text) == ("south" in names,) * 3
    monkeypatch.setattr(findings, "DAYS_AT_ONCE", 1)
    monkeypatch.setattr(period_tables, "FEW_SCOPES", 1)
    shop.configure(**shop.settings | {"currency": '["CNY", "USD"]'})
    whole = report(shop, 1, 2)
    assert [secret for secret in secrets if secret not in whole["text"]] == []
    assert cells(whole["Summary"], "Scope", "Bill amount", "Confirmed amount") == [
        ("3 scopes in CNY", 797, 787),
        ("3 scopes in USD", None, None),
    ]


def test_a_closed_day_is_reported_as_it_was_signed_and_by_whom(shop, serve, stack):
    office = Office(shop, serve, stack)
    office.deliver([pay("A"), pay("LATE")], [pay("A")])
    request = office.decide(closing.request, office.clerk, [SCOPE], day(1), day(1), carry=True)
    office.decide(closing.approve, office.chief, request.id)
    signed = report(shop, 1, 1)
    assert cells(signed["Sign-offs"], "Requested by", "Approved by") == [("clerk", "chief")]
    assert cells(signed["Summary"], "Figures are", "Confirmed amount") == [("Signed off", 10)]
    office.deliver([], [pay("LATE")], on=2)
    assert (shop.open(), report(shop, 1, 1)) == ([], signed)
    office.deliver([pay("A"), pay("LATE")], [pay("A"), pay("ADDED", amount="3.00")])
    later = report(shop, 2, 2)
    assert cells(later["Open items"], "Open", "Open amount") == [(1, 3)]
    assert cells(later["Carried differences"], "Channel's id", "In question") == [("ADDED", 3)]
    office.deliver([pay("A", amount="11.00")], [pay("A")])
    reissued = report(shop, 1, 1)
    assert (reissued["Summary"], "has been reissued" in reissued["text"]) == (signed["Summary"], True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--out r.xlsx", "give one of"),
        ("--month 2026-12 --date 2026-12-01 --out r.xlsx", "give one of"),
        ("--month 2026-12 --out r.pdf", "must end in"),
        ("--month 2026-12 --out absent/r.html", "no folder"),
        ("--month 2026-11 --out r.html", "none of these scopes has a day"),
    ],
)
def test_a_wrong_call_writes_nothing(shop, recon, monkeypatch, arguments, message):
    monkeypatch.chdir(shop.root)
    code, _, err = recon("report", *arguments.split())
    assert (code, message in err, list(shop.root.glob("r.*")), list(shop.root.glob(".*"))) == (
        2,
        True,
        [],
        [],
    )
