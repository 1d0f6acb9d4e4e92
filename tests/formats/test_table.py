from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recon.formats import table
from recon.formats.contract import Expected
from recon.formats.readers import amounts
from recon.model.errors import IncompleteError
from tests.formats.tables import reader

CLEAN = "id,kind,order_id,amount,note\n007,payment,O1,1234.50,a\n008,refund,O1,2.00,\n"
AS_ENTRIES = [("007", "payment", "O1", 123450), ("008", "refund", "O1", -200)]


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("1234.50", '"¥1,234.50"'),
        CLEAN.replace("2.00", "-2"),
        CLEAN.replace("007", '="007"').replace("008", "'008").replace("O1", "`O1"),
        CLEAN.replace("payment", "Payment").replace("id,kind,order_id", "ID,Kind,Order Id"),
        'Orders, "December"\n\n' + CLEAN.replace("a\n", "a\n\n,,,,\n") + "\n \n",
        CLEAN.replace(",a\n", ',"a, ""b""\nc"\n'),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(",a\n", ",咖啡\n").encode("gbk"),
        CLEAN.replace(",a\n", ",Müller\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
    ],
)
def test_a_table_saved_another_way_is_the_same_table(read, saved):
    assert read(saved) == AS_ENTRIES


def test_a_header_alone_is_a_day_without_activity(read):
    assert read("order_id,amount\n") == read("order_id,amount") == []


def test_the_users_own_names_and_values(read):
    text = "单号,类型,状态,金额,shop\nO1,收款,2,150,a\nO2,退款,paid,150,A\nO3,收款,,150,a\nO4,?,?,?,b\n"
    found = read(
        text,
        show=("order_id", "status", "amount"),
        columns={"order_id": "单号", "kind": "类型", "status": "状态", "amount": "金额"},
        kinds={"payment": "收款", "refund": "退款"},
        statuses={"succeeded": ["PAID", 2], "pending": [""]},
        where={"shop": "a"},
        amount_unit="minor",
    )
    assert found == [("O1", "succeeded", 150), ("O2", "succeeded", -150), ("O3", "pending", 150)]


def test_each_row_has_its_own_currencys_decimals(read):
    text = "order_id,amount,currency,fee\nA,5550,jpy,\nB,1.234,KWD,NULL\nC,1.5,USD,-0.10\n"
    assert read(text, show=("amount", "fee")) == [(5550, None), (1234, None), (150, -10)]


def test_a_real_row_without_ids_may_happen_to_equal_the_others(read):
    assert read("order_id,amount,status\nA,1,succeeded\n,1,succeeded\n", show=["amount"]) == [(100,)] * 2


def test_a_placeholder_is_no_channel_id(read):
    assert read("channel_txn_id,amount\n-,1\n0,1\nN/A,2\nT,1\n", show=["channel_txn_id"]) == [(None,)] * 3 + [
        ("T",)
    ]


def test_lines_count_titles_empty_rows_and_breaks_inside_cells(read):
    assert read('title\norder_id,amount,note\nA,1,"x\ny"\n\nB,1,\n', show=["line"]) == [(3,), (6,)]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (CLEAN.replace("2.00", "2.005"), 3, "more decimals"),
        (CLEAN.replace("2.00", "two"), 3, "where an amount"),
        (CLEAN.replace("2.00", ""), 3, "amount is empty"),
        (CLEAN.replace("2.00", "2e3"), 3, "scientific notation"),
        (CLEAN.replace("2.00", "9" * 15), 3, "where an amount"),
        (CLEAN.replace("2.00", '"2,500"'), 3, "reads two ways"),
        (CLEAN.replace(",", ";").replace("2.00", "2.500"), 3, "reads two ways"),
        (CLEAN.replace("refund", "return"), 3, "no known kind"),
        (CLEAN.replace("008", "2.01607E+27"), 3, "spreadsheet"),
        (CLEAN.replace("O1,2", "O,1,2"), 3, "6 cells under 5 columns"),
        (CLEAN[: -len(".00,\n")], 3, "may be cut"),
        (CLEAN.replace(",a\n", "\n"), 2, "4 cells under 5 columns"),
        (CLEAN.replace(",a\n", ',"a\n'), 2, "quoting is broken"),
        (CLEAN.replace(",a\n", ',5" a\n'), 2, "quoting is broken"),
        (CLEAN.encode("utf-16-le"), 1, "not UTF-8"),
        (CLEAN.replace("amount", "total"), 1, "no column amount"),
        (CLEAN.replace("note", "Amount"), 1, "mean the same"),
        ("order_id,amount\nA,-1\n", 2, "without a kind column"),
        ("order_id,amount,status\nA,1,\n", 2, "status is empty"),
        ("order_id,amount,currency\nA,1,RMB\n", 2, "ISO 4217"),
        ("order_id,amount,occurred_at\nA,1,01/12/2026\n", 2, "set date_order"),
        ("order_id,amount,occurred_at\nA,1,2026-02-30\n", 2, "not a time"),
        ("order_id,amount,occurred_at\nA,1,01-12-26 10:00:00\n", 2, "not a time"),
        (CLEAN.replace("008", "8.0"), 3, "spreadsheet"),
        ("order_id,amount\n420000026320190000000,1\n420000026420190000000,1\n", 2, "spreadsheet"),
        ("order_id,amount\nA,1\n合计：,1\n", 3, "row of totals"),
        ("order_id,amount\nA,1\n合计(1笔),1\n", 3, "row of totals"),
        ("order_id,amount\nA,1\nB,2\n,3\n", 4, "sum of the others"),
        ("order_id\tamount\nA\t12,50\nB\t1.250\n", 3, "reads two ways"),
        ("order_id,amount,occurred_at\nA,1,0000-00-00 00:00:00\nB,1,0000-01-01 00:00:00\n", 3, "not a time"),
        ("order_id,amount\nA,$10.00\n", 2, "in the row's currency"),
        ("a,b\n1,2\n", 1, "no header"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, text, line, cause):
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(text)
    assert refusal.value.line == line


@pytest.mark.parametrize(
    ("written", "mark", "units"),
    [
        ("2,500", ".", 250000),
        ("2,500", ",", 250),
        ("2.500", ",", 250000),
        ("1.234,5", None, 123450),
        ("1 234,50", None, 123450),
        (".5", None, 50),
        ("1,23,456.00", None, 12345600),
    ],
)
def test_decimal_marks(read, written, mark, units):
    assert read(f"order_id\tamount\nA\t{written}\n", show=["amount"], decimal_mark=mark) == [(units,)]


@settings(max_examples=60)
@given(
    st.lists(st.decimals(-(10**13), 10**13, places=3), min_size=1), st.sampled_from([0, 2, 3]), st.booleans()
)
def test_an_amount_is_read_exactly_or_not_at_all(values, exponent, grouped):
    found = amounts.read(
        pl.Series([f"{v:,}" if grouped else f"{v:f}" for v in values]), exponent, "", ".", ""
    )
    exact = [value.scaleb(exponent) for value in values]
    assert found.to_list() == [int(units) if units == int(units) else None for units in exact]


@pytest.mark.parametrize(
    "written",
    [
        "2026-12-13 09:30:00",
        " 2026-12-13T09:30 ",
        "2026-12-13T01:30:00.000Z",
        "2026-12-12 20:00:00-05:30",
        "2026-12-13 09:30:00+08",
        "2026/12/13 9:30",
        "2026年12月13日 09:30:00",
        "20261213093000",
        "13.12.2026 09:30",
        "12/13/2026 9:30 AM",
        "13 Dec 2026 09:30",
        "December 13, 2026 9:30:00 AM",
        "1797125400",
        "1797125400000",
    ],
)
def test_usual_spellings_of_a_time(read, written):
    found = read(f"order_id\tamount\toccurred_at\nA\t1\t{written}\nB\t1\t\n", show=["occurred_at"])
    assert found == [(datetime(2026, 12, 13, 1, 30, tzinfo=UTC),), (None,)]


def test_a_time_without_an_offset_is_in_the_scopes_zone_even_as_the_clocks_change(read):
    text = "order_id,amount,occurred_at\nA,1,2026-10-25 01:00:00\nB,1,2026-10-25 04:00:00\n"
    assert [at.hour for (at,) in read(text, show=["occurred_at"], timezone="Europe/Berlin")] == [23, 3]
    [(plain,)] = read(
        "order_id,amount,occurred_at\nA,1,03/08/2026\n",
        ["occurred_at"],
        "America/New_York",
        date_order="day-first",
    )
    assert plain == datetime(2026, 8, 3, 4, tzinfo=UTC)


@pytest.mark.parametrize("amount", [[Decimal("12.30")], [12.3], ["12.30"]])
@pytest.mark.parametrize(
    "at", [date(2026, 12, 1), datetime(2026, 12, 1), datetime(2026, 11, 30, 16, tzinfo=UTC)]
)
def test_parquet_columns_may_be_typed(read, amount, at):
    frame = pl.DataFrame(
        {
            "Order ID": [4200000263201902167],
            "amount": amount,
            "fee": [None],
            "occurred_at": [at],
            "tags": [[1]],
        }
    )
    found = read(frame, show=("line", "order_id", "amount", "fee", "occurred_at"))
    assert found == [(1, "4200000263201902167", 1230, None, datetime(2026, 11, 30, 16, tzinfo=UTC))]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pl.DataFrame({"order_id": [4.2e27], "amount": [1]}), "floating-point"),
        (pl.DataFrame({"order_id": ["A"], "amount": [0.1 + 0.2]}), "more decimals"),
        (pl.DataFrame({"order_id": ["A"], "amount": pl.Series([1.5], dtype=pl.Float32)}), "lose cents"),
        (b"PAR1 and no more", "cut or damaged"),
    ],
)
def test_a_parquet_file_is_refused_like_any_other(read, content, cause):
    with pytest.raises(IncompleteError, match=cause):
        read(content)


def test_a_parquet_number_is_not_regrouped_by_a_decimal_comma(read):
    frame = pl.DataFrame({"order_id": ["A"], "amount": ["1.000,50"], "fee": [1.234], "currency": ["KWD"]})
    assert read(frame, show=("amount", "fee"), decimal_mark=",") == [(1000500, 1234)]


@pytest.mark.parametrize(
    ("name", "columns"), [("sub_account", {}), ("Merchant", {}), ("shop", {"sub_account": "shop"})]
)
def test_only_a_shared_export_says_whose_each_row_is(read, name, columns):
    text = f"order_id,amount,{name}\nA,1,007\nB,1,\n"
    assert read(text, ["sub_account"], is_shared=True, columns=columns) == [("007",), (None,)]
    assert read(text, ["sub_account"], columns=columns) == [(None,), (None,)]


def test_a_shared_export_needs_its_sub_account_column(read, tmp_path):
    with pytest.raises(IncompleteError, match="no column sub_account"):
        read(CLEAN, is_shared=True)
    (path := tmp_path / "own.csv").write_text(CLEAN)
    assert table.notes(path, Expected(currency="CNY")) == [
        "columns not read: note",
        "columns absent: refund_id, channel_txn_id, status, fee, currency, order_amount, occurred_at",
    ]


def test_a_plain_date_stays_that_date_west_of_greenwich(read):
    [(at,)] = read("order_id,amount,occurred_at\nA,1,2026-08-03\n", ["occurred_at"], "America/New_York")
    assert at == datetime(2026, 8, 3, 4, tzinfo=UTC)


@pytest.mark.parametrize("block_bytes", [16, 17, 18, 19, 20, 21, 22, 23])
def test_a_break_inside_a_cell_counts_wherever_the_files_blocks_end(read, monkeypatch, block_bytes):
    monkeypatch.setattr("recon.formats.readers.text._BLOCK_BYTES", block_bytes)
    assert read('order_id,amount\n"A\na",1\n"B",2\n', ["line"]) == [(2,), (4,)]
