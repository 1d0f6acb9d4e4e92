from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

from benchmarks.bills import mt940 as generator
from recon.formats import mt940
from recon.formats.contract import Expected
from recon.formats.families import banks
from recon.model.errors import IncompleteError

GOLDEN = (Path(__file__).parent / "golden" / "mt940" / "two_pages.sta").read_text("utf-8")
CREDIT = ":61:2612011201C10,NTRF"


def page(*lines, opening="F:C261130EUR0,", closing="F:C261201EUR10,", number="41/1", account="ACME"):
    heading = [":20:REF", f":25:{account}", f":28C:{number}", f":60{opening}"]
    return "\n".join([*heading, *lines, f":62{closing}", "-\n"])


@pytest.fixture
def file(tmp_path):
    def write(content):
        (path := tmp_path / "bank.sta").write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(file):
    def read(content, *columns, **expected):
        return pl.concat(mt940.read(file(content), Expected(**expected))).select(columns or pl.all()).rows()

    return read


@pytest.fixture
def statements(file):
    return lambda content: mt940.statements(file(content), Expected())


@pytest.mark.parametrize(
    ("mark", "kind", "amount"),
    [("C", "credit", 20488), ("RD", "credit", 20488), ("CD", "credit", 20488)]
    + [(mark, "debit", -20488) for mark in ("D", "DR", "RC", "RCR")],
)
def test_the_reversal_of_a_credit_takes_money_out(read, mark, kind, amount):
    text = page(f":61:261201{mark}204,88NRTINONREF", closing=f"F:{kind[0].upper()}261201EUR204,88")
    assert read(text, "line", "kind", "amount") == [(5, kind, amount)]


@pytest.mark.parametrize(
    ("dates", "booked"),
    [
        ("2601011230", date(2025, 12, 30)),
        ("2512310102", date(2026, 1, 2)),
        ("2602300301", date(2026, 3, 1)),
        ("260230", date(2026, 2, 28)),
        ("280230    ", date(2028, 2, 29)),
    ],
)
def test_an_entry_is_dated_by_its_booking_in_the_nearest_year(read, dates, booked):
    assert read(page(f":61:{dates}C10,NTRFNONREF"), pl.col("occurred_at").dt.date()) == [(booked,)]


def test_a_plain_date_is_that_day_in_the_scopes_zone(read):
    found = read(page(":61:260803C10,NTRFNONREF"), "occurred_at", timezone="America/New_York")
    assert found == [(datetime(2026, 8, 3, 4, tzinfo=UTC),)]


def test_each_entry_keeps_its_own_references_and_nonref_is_no_key(read):
    references = ["SO-1//BANKREF-1", "NONREF", "NONREF//NONREF", "KREF+//BANKREF-2", "SO-2            ACME"]
    text = page(*(CREDIT + reference for reference in references), closing="F:C261201EUR50,")
    assert read(text, "order_id", "channel_txn_id", "alias_id") == [
        ("SO-1", "BANKREF-1", None),
        (None, None, None),
        (None, None, None),
        (None, "BANKREF-2", None),
        ("SO-2", None, None),
    ]


@pytest.mark.parametrize(
    ("text", "order_id"),
    [
        ("166?00GUTSCHRIFT?20EREF+SO-1?21SVWZ+Beans", "SO-1"),
        ("166?20EREF+SO-1?21Beans", "SO-1"),
        ("166?20EREF+ABCDEFGHIJ\nKLMNOPQRSTUV?21WX?22SVWZ+Beans", "ABCDEFGHIJKLMNOPQRSTUVWX"),
        ("166?20EREF+ABCDEFGHIJKLMNOPQRSTUV?21SVWZ+Beans", "ABCDEFGHIJKLMNOPQRSTUV"),
        ("/TRTP/SEPA/EREF/2026/17//CNTP/NL00BANK/", "2026/17"),
        ("/REMI/Beans/EREF/SO\n-1", "SO-1"),
        ("/EREF/NOTPROVIDED/REMI/Beans", "OURS"),
        ("/EREF//REMI/Beans", "OURS"),
        ("/EREF/SO-1/EREF/SO-2", None),
    ],
)
def test_the_one_end_to_end_id_in_the_text_is_the_order(read, text, order_id):
    assert read(page(CREDIT + "OURS", f":86:{text}"), "order_id") == [(order_id,)]


def test_a_reference_that_the_bank_repeats_or_counts_is_only_an_alias(read, monkeypatch):
    monkeypatch.setattr(banks, "BATCH_ROWS", 2)
    lines = (f"{CREDIT}NONREF//{reference}" for reference in ("BANKREF-1", "0000000017", "BANKREF-2"))
    text = page(*lines, closing="F:C261201EUR30,") + page(f"{CREDIT}NONREF//BANKREF-1", number="42")
    assert read(text, "channel_txn_id", "alias_id") == [
        (None, "BANKREF-1"),
        (None, "0000000017"),
        ("BANKREF-2", None),
        (None, "BANKREF-1"),
    ]


def test_two_alike_entries_stay_two_each_time_the_statement_comes(read, statements):
    assert read(GOLDEN * 2, "statement", "amount").count((1, -900)) == 2
    assert read(GOLDEN * 2, "statement", "amount").count((3, -900)) == 2
    assert statements(GOLDEN * 2) == statements(GOLDEN) * 2


def test_alike_entries_in_another_statement_have_another_fingerprint(statements):
    texts = [
        page(CREDIT),
        page(CREDIT + "SO-1"),
        page(CREDIT, number="42"),
        page(CREDIT, account="OTHER"),
        page(CREDIT, closing="F:C261202EUR10,"),
        page(CREDIT, opening="F:C261130EUR10,", closing="F:C261201EUR20,"),
    ]
    assert len({statement.fingerprint for statement in statements("".join(texts))}) == len(texts)


def test_pages_close_on_the_day_of_the_last(statements):
    found = statements(GOLDEN.replace(":62M:C261201", ":62M:C261130"))
    assert [(s.account, s.currency, s.closed_on, s.number, s.page, s.opening, s.closing) for s in found] == [
        ("12345678/0000000001", "EUR", date(2026, 12, 1), 41, 1, 100000, 204562),
        ("12345678/0000000001", "EUR", date(2026, 12, 1), 41, 2, 204562, 202762),
    ]


def test_a_shared_file_gives_each_row_its_account(read):
    text = page(CREDIT) + page(closing="F:C261201EUR0,", account="IDLE") + page(CREDIT, account="OTHER")
    assert read(text, "statement", "sub_account", is_shared=True) == [(0, "ACME"), (2, "OTHER")]
    assert read(text, "sub_account", account="ACME") == [(None,), (None,)]


@pytest.mark.parametrize(
    "content",
    [
        *(GOLDEN.encode(encoding, "replace") for encoding in ("utf-8-sig", "latin-1", "cp850", "gb18030")),
        GOLDEN.encode("utf-16"),
        GOLDEN.encode().replace(b"Card fee", bytes(range(128, 256)) + "\u2028\x85\f".encode()),
        GOLDEN.replace("\n", "\r\n") + "\x1a",
        GOLDEN.replace("\n", "\r"),
        GOLDEN.replace(":20:", "\x01{1:F01BANKDEFF}{2:O940}{4::20:").replace("\n-", "\n-}\x03"),
        GOLDEN.replace("te?32", ":20:15 te?32"),
    ],
    ids=range(10),
)
def test_the_encoding_envelope_and_free_text_never_matter(read, statements, content):
    assert read(content) == read(GOLDEN)
    assert statements(content) == statements(GOLDEN)


def test_a_statement_cut_at_any_byte_is_refused(statements):
    for end in range(len(GOLDEN.rstrip())):
        with pytest.raises(IncompleteError):
            statements(GOLDEN[:end])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (page(CREDIT, CREDIT), "line 7: the closing balance is 10.00 EUR, but .* come to 20.00"),
        (page(CREDIT, closing="F:C261201USD10,"), "line 6: .* opens in EUR, but has amounts in USD"),
        (page(CREDIT, closing="M:C261201EUR10,"), "line 6: more pages follow page 1"),
        (page(CREDIT, opening="M:C261130EUR0,"), "line 4: .* first page is not in the file"),
        (GOLDEN.replace("00041/00002", "00041/00003"), "line 15: this page does not follow page 1"),
        (GOLDEN.replace("00041/00002", "00042/00002"), "line 15: this page does not follow"),
        (GOLDEN.replace(":60M:", ":60F:"), "line 15: this page does not follow"),
        (GOLDEN.replace("60M:C261201EUR2", "60M:C261201EUR3").replace("2027,", "3027,"), "does not follow"),
        (page(CREDIT).replace(":62F:", "") + page(CREDIT), "opens on line 4 has no closing balance"),
        (page(CREDIT) + CREDIT, "line 8: this statement has no opening balance"),
        (page(CREDIT) + ":20:NEXT", "line 8: the file ends in a statement's heading"),
        (":20:CUT\n" + page(CREDIT), "line 2: a statement begins before"),
        (page(CREDIT, account=""), "line 4: this statement has no account"),
        (page(":61:261201C10.00NTRF"), "line 5: the entry is '261201C10.00NTRF'"),
        (page(":61:261201C10,001NTRF"), "line 5: .* more decimals than EUR has"),
        (page(":61:261301C10,NTRF"), "line 5: .* no date"),
        (page(f":61:261201C{'9' * 15},NTRF"), "line 5: the amount is"),
        (page(opening="F:C261130XYZ0,"), "line 4: the currency is 'XYZ'"),
        (page(CREDIT, ":86:" + "x" * 70_000), "line 6: a line may have at most"),
        (page(CREDIT, ":86:" + "x\n" * 70_000), "text may have at most"),
        ('{"error": "not found"}', "line 1: found no field :20:"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_statement_that_does_not_prove_itself_is_refused(read, statements, text, message):
    for reading in (read, statements):
        with pytest.raises(IncompleteError, match=message):
            reading(text)


def test_every_row_comes_before_a_failed_balance(file):
    batches = mt940.read(file(page(CREDIT, CREDIT) + page(CREDIT)), Expected())
    assert len(next(batches)) == 3
    with pytest.raises(IncompleteError, match="closing balance"):
        next(batches)


def test_the_benchmarks_statement_is_whole(read, tmp_path):
    assert len(set(read(generator.write(tmp_path, 300).read_bytes(), "channel_txn_id"))) == 300
