import re
import tracemalloc
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl
import pytest

from benchmarks.bills import camt053 as generator
from recon.formats import camt053
from recon.formats.contract import Expected
from recon.model.errors import IncompleteError

GOLDEN = (Path(__file__).parent / "golden" / "camt053" / "statement_41.xml").read_text("utf-8")


def balance(code, amount, day="<Dt>2026-12-01</Dt>"):
    return (
        f'<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">{amount}</Amt>'
        f"<CdtDbtInd>CRDT</CdtDbtInd><Dt>{day}</Dt></Bal>"
    )


def entry(more="", amount="10", mark="CRDT", status="BOOK"):
    return f'<Ntry><Amt Ccy="EUR">{amount}</Amt><CdtDbtInd>{mark}</CdtDbtInd><Sts>{status}</Sts>{more}</Ntry>'


def statement(*lines, balances=(("OPBD", 0), ("CLBD", 10)), account="ACME"):
    heading = f"<Stmt><LglSeqNb>7</LglSeqNb><Acct><Id><Othr><Id>{account}</Id></Othr></Id></Acct>"
    return "\n".join([heading + "".join(balance(*b) for b in balances), *lines, "</Stmt>"])


def document(*statements):
    return "\n".join(["<Document><BkToCstmrStmt>", *statements, "</BkToCstmrStmt></Document>"])


def paged(number, is_last, tag="StmtPgntn"):
    return f"<{tag}><PgNb>{number}</PgNb><LastPgInd>{is_last}</LastPgInd></{tag}>"


FIRST_PAGE = statement(paged(1, "false"), entry(), balances=[("OPBD", 0), ("ITBD", 10)])
LAST_PAGE = statement(paged(2, "true"), entry(), balances=[("ITBD", 10), ("CLBD", 20)])


@pytest.fixture
def file(tmp_path):
    def write(content):
        (path := tmp_path / "bank.xml").write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(file):
    def read(content, *columns, **expected):
        return pl.concat(camt053.read(file(content), Expected(**expected))).select(columns or pl.all()).rows()

    return read


@pytest.fixture
def statements(file):
    return lambda content, **expected: camt053.statements(file(content), Expected(**expected))


def test_an_entry_with_several_details_is_one_amount_for_no_single_order(read):
    assert read(GOLDEN, "line", "kind", "amount", "channel_txn_id", "order_id") == [
        (12, "credit", 125050, "B2026120100001", "SO-1001"),
        (17, "debit", -42956, "B2026120100002", None),
    ]


def test_a_statement_gives_its_place_in_the_sequence(statements):
    (found,) = statements(GOLDEN)
    assert (found.account, found.currency, found.number, found.page) == (
        "DE00123456780000000001",
        "EUR",
        41,
        1,
    )
    assert (found.closed_on, found.opening, found.closing) == (date(2026, 12, 1), -10000, 72094)


def test_a_reversal_follows_its_mark(read):
    reversal = entry("<RvslInd>true</RvslInd>", mark="DBIT")
    assert read(document(statement(reversal, balances=[("PRCD", 10), ("CLBD", 0)])), "amount") == [(-1000,)]
    with pytest.raises(IncompleteError, match=r"closing balance is 10.00 EUR, but .* -10.00"):
        read(document(statement(reversal)))


def test_an_entry_that_is_not_booked_is_pending_and_outside_the_balance(read):
    reference = "<AcctSvcrRef>BANKREF-1</AcctSvcrRef>"
    text = document(
        statement(entry(reference, status="PDNG"), entry(reference), entry(status="<Cd>INFO</Cd>"))
    )
    assert read(text, "status", "channel_txn_id", "alias_id") == [
        ("pending", None, "BANKREF-1"),
        ("succeeded", "BANKREF-1", None),
        ("pending", None, None),
    ]


def test_two_alike_entries_stay_two_and_share_no_id(read):
    alike = entry("<AcctSvcrRef>BANKREF-1</AcctSvcrRef>", amount="5.00000")
    assert read(document(statement(alike, alike)), "amount", "channel_txn_id") == [(500, None)] * 2


@pytest.mark.parametrize(
    ("details", "order_id"),
    [
        ("<TxDtls><Refs><EndToEndId>NOTPROVIDED</EndToEndId></Refs></TxDtls>", None),
        ("<TxDtls><Refs><EndToEndId>0017</EndToEndId></Refs></TxDtls>", "0017"),
        ("<TxDtls><RmtInf><Strd><CdtrRefInf><Ref>RF18</Ref></CdtrRefInf></Strd></RmtInf></TxDtls>", "RF18"),
        ("<TxDtls><Refs><EndToEndId>O1</EndToEndId></Refs></TxDtls><TxDtls/>", None),
        ("<Btch><NbOfTxs>3</NbOfTxs></Btch><TxDtls><Refs><EndToEndId>O1</EndToEndId></Refs></TxDtls>", None),
    ],
)
def test_the_order_is_the_entrys_one_customer_reference(read, details, order_id):
    assert read(document(statement(entry(f"<NtryDtls>{details}</NtryDtls>"))), "order_id") == [(order_id,)]


@pytest.mark.parametrize(
    ("written", "zone", "instant", "day"),
    [
        ("<Dt>2026-08-03</Dt>", "America/New_York", (8, 3, 4), (8, 3)),
        ("<Dt>2026-08-03+02:00</Dt>", "America/New_York", (8, 3, 4), (8, 3)),
        ("<DtTm>2026-09-18T22:42:00Z</DtTm>", "Europe/Berlin", (9, 18, 22, 42), (9, 19)),
        ("<DtTm>2026-10-25T23:30:00</DtTm>", "Europe/Berlin", (10, 25, 22, 30), (10, 25)),
    ],
)
def test_dates_and_times_fall_on_the_scopes_day(read, statements, written, zone, instant, day):
    balances = [("OPBD", 0), ("CLBD", 10, written)]
    text = document(statement(entry(f"<BookgDt>{written}</BookgDt>"), balances=balances))
    assert read(text, "occurred_at", timezone=zone) == [(datetime(2026, *instant, tzinfo=UTC),)]
    assert statements(text, timezone=zone)[0].closed_on == date(2026, *day)


def test_each_row_knows_its_page_and_account(read, statements):
    text = document(FIRST_PAGE, statement(entry(), account="OTHER"), LAST_PAGE)
    assert [(s.page, s.opening, s.closing) for s in statements(text)] == [
        (1, 0, 1000),
        (1, 0, 1000),
        (2, 1000, 2000),
    ]
    assert read(text, "statement", "sub_account", is_shared=True) == [(0, "ACME"), (1, "OTHER"), (2, "ACME")]


def test_a_statement_without_entries_is_whole(file, statements):
    text = document(statement(balances=[("OPBD", 5), ("CLBD", 5)]))
    assert len(statements(text)) == 1
    assert list(camt053.read(file(text), Expected())) == []


@pytest.mark.parametrize(
    "content",
    [
        GOLDEN.encode("utf-8-sig"),
        GOLDEN.replace("UTF-8", "UTF-16").encode("utf-16"),
        GOLDEN.replace("UTF-8", "windows-1252").encode("cp1252"),
        GOLDEN.replace("\n", "\r\n"),
        GOLDEN.replace("MSG-41", "MSG-42").replace("SO-1001", "<![CDATA[SO-]]><!-- a remark -->100&#49;"),
        re.sub(r"<(/?)(?=\w)", r"<\1c:", GOLDEN).replace("xmlns", "xmlns:c"),
    ],
    ids=range(6),
)
def test_a_statement_is_the_same_however_its_xml_is_spelled(read, statements, content):
    assert read(content) == read(GOLDEN)
    assert statements(content) == statements(GOLDEN)


def test_a_statement_cut_anywhere_is_refused(statements):
    for end in range(0, len(GOLDEN.rstrip()), 3):
        with pytest.raises(IncompleteError):
            statements(GOLDEN[:end])


def summary(total, figure, value):
    return f"<TxsSummry><{total}><{figure}>{value}</{figure}></{total}></TxsSummry>"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (document(), "holds no statement"),
        (document(FIRST_PAGE), "line 2: more pages follow page 1"),
        (document(LAST_PAGE), "line 2: .* first page is not in the file"),
        (document(FIRST_PAGE, LAST_PAGE.replace("<PgNb>2", "<PgNb>3")), "does not follow page 1"),
        (document(f"<GrpHdr>{paged(1, 0, 'MsgPgntn')}</GrpHdr>", statement(entry())), "one page of a longer"),
        (document(f"<GrpHdr>{paged(2, 1, 'MsgPgntn')}</GrpHdr>", statement(entry())), "one page of a longer"),
        (document(statement(summary("TtlNtries", "NbOfNtries", 3), entry())), "NbOfNtries is 3"),
        (document(statement(summary("TtlCdtNtries", "Sum", 12), entry())), "Sum is 12"),
        (document(statement(entry(), balances=[("OPBD", 0), ("CLAV", 10)])), "no closing balance"),
        (document(statement(entry().replace("EUR", "USD"))), "has amounts in USD"),
        (document(statement(entry(amount="10.001"))), "line 3: .* more decimals than EUR has"),
        (document(statement(entry(amount="-10"))), "line 3: the amount is '-10'"),
        (document(statement(entry(amount="1e1"))), "line 3: the amount is '1e1'"),
        (document(statement(entry(mark="CR"))), "line 3: CdtDbtInd is 'CR'"),
        (document(statement(entry(status=""))), "line 3: this Ntry must have one Sts"),
        (document(statement(entry('<Amt Ccy="EUR">10</Amt>'))), "line 3: this Ntry must have one Amt"),
        (document(statement(entry("<BookgDt><Dt>01/12/26</Dt></BookgDt>"))), "line 3: BookgDt/Dt is"),
        (document(statement(entry("<Ustrd>A & B</Ustrd>"))), "line 3: the XML is broken"),
        (GOLDEN[:-20], "it is cut"),
        (GOLDEN.replace("UTF-8", "no-such"), "encoding cannot be read"),
        ('<!DOCTYPE a [<!ENTITY b "c">]>' + document(statement(entry())), "line 1: a DOCTYPE is not allowed"),
        (document("<a>" * 100), "line 2: elements may nest at most 64 deep"),
        (document(f"<a>{'x' * 1_200_000}</a>"), "at most 1 MiB"),
        (document(f"<a b='{'x' * 1_200_000}'/>"), "at most 1 MiB"),
        (document(f"<!--{'x' * 1_200_000}-->"), "at most 1 MiB"),
        (document(statement("<Bal/>" * 1001)), "at most 1,000 balances"),
        ("<Error><Code>NoSuchKey</Code></Error>", "found no element BkToCstmrStmt"),
        ("<Document><BkToCstmrAcctRpt></BkToCstmrAcctRpt></Document>", "found no element BkToCstmrStmt"),
    ],
    ids=lambda value: value[-40:],
)
def test_a_statement_that_does_not_prove_itself_is_refused(read, statements, text, message):
    for reading in (read, statements):
        with pytest.raises(IncompleteError, match=message):
            reading(text)


def test_a_long_statement_streams(tmp_path):
    path = generator.write(tmp_path, 5000)
    tracemalloc.start()
    try:
        (found,) = camt053.statements(path, Expected())
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found.closing > 0
    assert peak_bytes < path.stat().st_size / 2
