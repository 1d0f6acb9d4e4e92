from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from recon.formats import paypal_settlement
from recon.formats.contract import Expected, Part
from recon.formats.readers import delimited
from recon.model.errors import IncompleteError

DAY = Expected(date(2026, 12, 1), "DEMO7MERCHANT")
REPORT = (Path(__file__).parent / "golden/paypal_settlement/STL-20261201.01.009.CSV").read_text("utf-8")
LINES = REPORT.splitlines(keepends=True)
AS_ENTRIES = [
    ("payment", "1AA", None, "SO-1", "USD", 1250, 66),
    ("payment", "2BB", None, "SO-2", "JPY", 150, 43),
    ("refund", "3CC", "1AA", "SO-1", "USD", -200, -6),
    ("payout", "4DD", None, None, "USD", -900, 0),
]
COLUMNS = ("kind", "channel_txn_id", "alias_id", "order_id", "currency", "amount", "fee")
FIRST = "".join(LINES[:5]) + '"FF",1\n'
SECOND = '"FH",02\n' + "".join(LINES[5:-1]) + '"FF",3\n'


def footer(tag, *figures):
    return f"{tag},{','.join(map(str, figures[:-1]))},{'CR,0,' * 6}{figures[-1]}\n"


def section(account, code="T0006", direction="CR"):
    gross = (100, 0) if direction == "CR" else (0, 100)
    row = f"SB,1AA,,,,{code},2026/12/01 09:00:00 -0800,,{direction},100,USD,,,,,\n"
    return (
        LINES[2].replace(DAY.account, account)
        + LINES[3]
        + row
        + footer("SF", "USD", *gross, 0, 0, 1)
        + "SC,1\n"
    )


def report(sections, credits, debits=0):
    count = len(sections)
    ending = footer("RF", "USD", credits, debits, 0, 0, count) * bool(count) + f"RC,{count}\nFF,{count}\n"
    return "".join([*LINES[:2], *sections, ending])


@pytest.fixture
def read(tmp_path):
    def read(*texts, columns=COLUMNS, expected=DAY):
        parts = [Part(f"{n}.csv", tmp_path / f"{n}.csv") for n in range(len(texts))]
        for part, text in zip(parts, texts, strict=True):
            part.path.write_bytes(text.encode())
        batches = paypal_settlement.read_parts(parts, expected)
        return [row for _, batch in batches for row in batch.select(columns).rows()]

    return read


@pytest.mark.parametrize("batch_rows", [1, 3, 100])
def test_amounts_are_in_hundredths_even_in_yen(read, monkeypatch, batch_rows):
    monkeypatch.setattr(delimited, "BATCH_ROWS", batch_rows)
    assert read(REPORT) == AS_ENTRIES


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + REPORT.replace("\n", "\r\n").rstrip(),
        REPORT.replace(",", "\t"),
        REPORT.replace("Grinder, steel", "").replace('"', ""),
        REPORT.replace("\n", "\n\n"),
        REPORT.replace("Transaction Debit", "Transaction  Debit"),
    ],
    ids=["windows", "tabs", "unquoted", "empty lines", "two spaces"],
)
def test_a_report_saved_another_way_is_the_same_report(read, saved):
    assert read(saved) == AS_ENTRIES


def test_merchant_text_never_passes_for_a_record(read):
    text = REPORT.replace("Grinder, steel", 'a ""b""\n""FF"",1')
    time = datetime(2026, 12, 1, 17, tzinfo=UTC)
    assert read(text, columns=["line", "occurred_at"]) == [(5, time), (7, time), (8, time), (9, time)]


@pytest.mark.parametrize(
    ("code", "direction", "kind"),
    [
        ("T0003", "DR", "transfer"),
        ("T1107", "CR", "transfer_reversal"),
        ("T1106", "DR", "chargeback"),
        ("T1201", "DR", "chargeback"),
        ("T1202", "CR", "chargeback_reversal"),
        ("T0106", "DR", "fee"),
        ("T0200", "CR", "adjustment"),
        ("T1110", "DR", "adjustment"),
        ("T1201", "CR", "unknown"),
        ("T9900", "CR", "unknown"),
    ],
)
def test_the_event_code_and_the_direction_give_the_kind(read, code, direction, kind):
    gross = (100, 0) if direction == "CR" else (0, 100)
    assert read(report([section(DAY.account, code, direction)], *gross), columns=["kind"]) == [(kind,)]


def test_a_report_without_rows_is_a_day_without_activity(read):
    assert read("".join(LINES[:4]) + "SC,0\nRC,0\nFF,0\n") == []


def test_a_shared_report_gives_each_row_its_sections_account(read):
    text = report([section("SHOP1"), section("SHOP2")], 200)
    assert read(text, columns=["sub_account"], expected=replace(DAY, is_shared=True)) == [
        ("SHOP1",),
        ("SHOP2",),
    ]
    assert read(text, columns=["sub_account"]) == [(None,), (None,)]
    with pytest.raises(IncompleteError, match="account SHOP2, not SHOP1"):
        read(text, expected=replace(DAY, account="SHOP1"))


def test_the_parts_of_a_split_report_are_one_report_in_any_order(read):
    assert read(SECOND, FIRST) == AS_ENTRIES


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ([FIRST], "a later part is missing"),
        ([SECOND], "part 1 of the report is missing"),
        ([FIRST, SECOND.replace('"FH",02', '"FH",03')], "part 2 of the report is missing"),
        ([FIRST.removesuffix('"FF",1\n'), SECOND], "0.csv, line 5: the file does not end"),
        ([REPORT, REPORT.replace("SO-1", "SO-9")], "0.csv and 1.csv differ"),
        ([REPORT, SECOND], "a second report"),
    ],
    ids=["no last", "no first", "gap", "cut part", "two reports", "part too many"],
)
def test_parts_that_make_no_one_report_are_refused(read, texts, cause):
    with pytest.raises(IncompleteError, match=cause):
        read(*texts)


@pytest.mark.parametrize("lost", range(len(LINES)))
def test_every_line_of_a_report_is_needed(read, lost):
    for lines in (LINES[:lost], LINES[:lost] + LINES[lost + 1 :], [*LINES[:lost], LINES[lost][:-2]]):
        with pytest.raises(IncompleteError):
            read("".join(lines))


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ('"CR",1250', '"CR",1251', 9, "SF gives USD gross credits as 1250, but the rows come to 1251"),
        ('"DR",66', '"CR",66', 9, "fee credits"),
        ('"RF","JPY",15000', '"RF","JPY",150', 13, "RF gives JPY gross credits"),
        ('"SC",4', '"SC",5', 11, "SC gives the section's rows as 5"),
        ('"RC",4', '"RC",5', 14, "RC gives"),
        ('"FF",4', '"FF",5', 15, "FF gives"),
        ('"CR",15000', '"CR",15050', 6, "finer than JPY"),
        ('"CR",1250', '"CR",12.50', 5, "whole number"),
        ('"CR",1250', '"CR",-1250', 5, "no sign"),
        ('"CR",1250', '"",1250', 5, "CR or DR"),
        ('"SO-2"', "SO,2", 6, "ISO 4217"),
        ("Café", 'Ca"fé', 6, "quoting is broken"),
        ('"SB","4DD"', '"XX","4DD"', 8, "not a type of record"),
        ("2026/12/01 23", "2026/12/02 23", 3, "not the bill of 2026-12-01"),
        ("DEMO7MERCHANT", "OTHER", 3, "account OTHER"),
        ("Fee Amount", "Charge", 4, "no column Fee Amount"),
        ("Consumer ID", "Transactional Status", 1, "transaction detail report"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, old, new, line, cause):
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(REPORT.replace(old, new))
    assert refusal.value.line == line


def test_a_cut_report_still_shows_the_totals_of_its_rows(recon, tmp_path):
    (path := tmp_path / "STL.CSV").write_text("".join(LINES[:5]), "utf-8")
    code, found, _ = recon("inspect", path, "--json")
    assert (code, found["format"], found["rows"]) == (3, "paypal_settlement", 1)


def test_a_table_whose_row_begins_like_a_header_is_no_report(tmp_path):
    (path := tmp_path / "orders.csv").write_text("city,order_id,amount\nSH,O1,1.00\n")
    with pytest.raises(IncompleteError):
        paypal_settlement.covers(path, Expected())


@pytest.mark.parametrize(
    "written", ["2026/12/01 22:30:00 +0530", "2026/12/01 13:30:00 -0330", "2026-12-01 17:00"]
)
def test_a_time_has_its_own_offset_or_else_the_scopes_zone(read, written):
    text = REPORT.replace("2026/12/01 09:00:00 -0800", written)
    assert set(read(text, columns=["occurred_at"])) == {(datetime(2026, 12, 1, 17, tzinfo=UTC),)}


def test_a_line_break_counts_in_any_column(read):
    text = report([section(DAY.account).replace("USD,,,,,", 'USD,,,,,"a\nb"'), section(DAY.account)], 200)
    assert read(text, columns=["line"]) == [(5,), (11,)]


def test_a_footer_may_give_the_fee_debits_before_the_fee_credits(read):
    swapped = REPORT.replace(",6,66,", ",66,6,").replace(",0,4300,", ",4300,0,")
    assert swapped.count(",66,6,") == swapped.count(",4300,0,") == 2
    assert read(swapped) == AS_ENTRIES


def test_an_invoice_number_with_its_attempt_stays_as_written(read):
    assert read(REPORT.replace("SO-2", "2444.0"), columns=["order_id"])[1] == ("2444.0",)
