from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path

import pytest
from msoffcrypto.format.ooxml import OOXMLFile
from xlsxwriter import Workbook

from recon.model.errors import IncompleteError, UsageError
from tests.formats.tables import reader

HEADER = ["order_id", "amount", "fee", "occurred_at", "note"]
ORDERS = [HEADER, ["A", 12.5]]


def xlsx(at=(0, 0), **sheets):
    """A pair is a formula and its result."""
    with Workbook(file := BytesIO(), {"default_date_format": "d/m/yy hh:mm"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, cells in enumerate(rows, at[0]):
                for column, cell in enumerate(cells, at[1]):
                    if isinstance(cell, tuple):
                        sheet.write_formula(row, column, cell[0], None, cell[1])
                    else:
                        sheet.write(row, column, cell)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


def test_a_line_is_the_sheets_row(read):
    book = xlsx(at=(2, 1), orders=[["December"], [], HEADER, ["A", 1], [], ["B", "1,200.50"]])
    assert read(book, ("line", "order_id", "amount")) == [(6, "A", 100), (8, "B", 120050)]


@pytest.mark.parametrize("mark", [None, ","])
@pytest.mark.parametrize(
    ("number", "units"),
    [
        (0.1 + 0.2, 30),
        (100.1 - 100, 10),
        (123456789.12, 12345678912),
        (99999999999.99, 9999999999999),
        (12345678901234.56, 1234567890123456),
        (1250, 125000),
        (("=1+1.5", 2.5), 250),
    ],
)
def test_a_number_is_read_without_the_noise_of_floats(read, number, units, mark):
    assert read(xlsx(orders=[HEADER, ["A", number]]), ["amount"], decimal_mark=mark) == [(units,)]


def test_ids_may_be_text_or_numbers_that_have_kept_their_digits(read):
    ids = ["4200000263201902167700963919", "007", 1001, 999999999999999]
    assert read(xlsx(orders=[HEADER, *([id_, 1] for id_ in ids)]), ["order_id"]) == [(str(i),) for i in ids]


def test_a_date_cell_needs_no_date_order(read):
    book = xlsx(orders=[HEADER, ["A", 1, None, datetime(2026, 12, 1, 9, 30, 1)]])
    assert read(book, ["occurred_at"]) == [(datetime(2026, 12, 1, 1, 30, 1, tzinfo=UTC),)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ([1234567890123456, 1], "into a number"),
        ([4.2000002632019e27, 1], "into a number"),
        ([1e16, 1], "into a number"),
        ([datetime(2026, 1, 2), 1], "into a date"),
        (["B", 1.005], "more decimals"),
        (["B", True], "where an amount"),
        (["B", datetime(2026, 1, 2)], "where an amount"),
        (["B", 1, ("=1/0", "#DIV/0!")], "fee holds an error"),
        ([("=NA()", "#N/A"), 1], "order_id holds an error"),
        (["B", 1, ("=B3*0.01", "")], "fee holds a formula without a result"),
        (["Total", ("=SUM(B2)", 12.5)], "row of totals"),
    ],
)
def test_a_refusal_names_the_row_and_the_cause(read, row, cause):
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(xlsx(at=(0, 2), orders=[*ORDERS, row]))
    assert refusal.value.line == 3


def test_an_error_in_a_column_that_is_not_read_does_no_harm(read):
    assert read(xlsx(orders=[HEADER, ["A", 1, None, None, ("=NA()", "#N/A")]]), ["amount"]) == [(100,)]


def test_the_only_sheet_with_the_header_is_the_table(read):
    assert read(xlsx(cover=[["Orders"]], empty=[], orders=ORDERS), ["amount"]) == [(1250,)]


def test_of_several_tables_one_must_be_named(read):
    book = xlsx(paid=ORDERS, refunded=[HEADER, ["B", 1]])
    assert read(book, ["order_id"], sheet="refunded") == [("B",)]
    with pytest.raises(IncompleteError, match="paid and refunded each hold a table"):
        read(book)
    with pytest.raises(IncompleteError, match="but there are paid, refunded"):
        read(book, sheet="orders")


def locked_book():
    OOXMLFile(BytesIO(xlsx(orders=ORDERS))).encrypt("open sesame", locked := BytesIO())
    return locked.getvalue()


def test_a_password_comes_from_the_environment(read, monkeypatch):
    book = locked_book()
    with pytest.raises(IncompleteError, match=r"has a password.*password_env"):
        read(book)
    with pytest.raises(UsageError, match="BOOK_PASSWORD"):
        read(book, password_env="BOOK_PASSWORD")
    monkeypatch.setenv("BOOK_PASSWORD", "open barley")
    with pytest.raises(IncompleteError, match="does not open") as refusal:
        read(book, password_env="BOOK_PASSWORD")
    assert "barley" not in str(refusal.value)
    monkeypatch.setenv("BOOK_PASSWORD", "open sesame")
    assert read(book, ["amount"], password_env="BOOK_PASSWORD") == [(1250,)]
    for size in (8, 600, len(book) // 2, len(book) - 600):
        with pytest.raises(IncompleteError, match="damaged"):
            read(book[:size], password_env="BOOK_PASSWORD")


def test_a_cut_workbook_is_refused(read):
    with pytest.raises(IncompleteError, match="cut"):
        read(xlsx(orders=ORDERS)[:-100])


def test_a_cell_in_the_far_corner_does_not_exhaust_memory(read):
    with pytest.raises(IncompleteError, match="at most 50,000,000 cells"):
        read(xlsx(at=(1_000_000, 16_000), orders=ORDERS))


def test_an_old_workbook_is_refused_as_its_errors_would_pass_for_empty_cells(read):
    with pytest.raises(IncompleteError, match=r"old \.xls workbook.*save it as \.xlsx"):
        read((Path(__file__).parent / "old.xls").read_bytes())
