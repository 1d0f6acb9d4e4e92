import pytest
from pydantic import ValidationError

from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError
from tests.formats.tables import reader

COLUMNS = {"order_id": (1, 10), "note": (11, 20), "amount": (21, 28)}
SHOW = ("order_id", "amount")
ROWS = "A1        beans        12.50\nB2        tea        1300.00\n"
HEADER = "ORDER ID  NOTE        AMOUNT\n"


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


@pytest.mark.parametrize(
    "saved",
    [
        ROWS,
        ROWS.rstrip(),
        "\ufeff" + ROWS.replace("\n", "\r\n\r\n  \r\n") + "\x1a",
        ROWS.replace("\n", "\r"),
        ROWS.encode("utf-16"),
        HEADER + ROWS,
        "Daily orders\nREF       WHAT           AMT\n" + ROWS,
        "Orders 2026-12-01\n\n" + HEADER + "-" * 28 + "\n" + ROWS,
    ],
)
def test_columns_stand_where_they_are_declared(read, saved):
    assert read(saved, SHOW, fixed_width=COLUMNS) == [("A1", 1250), ("B2", 130000)]


@pytest.mark.parametrize(("encoding", "named"), [("gbk", None), ("gbk", "gbk"), ("utf-8", None)])
def test_positions_count_bytes_of_the_files_own_encoding(read, encoding, named):
    rows = [("订单1", "咖啡豆", "12345.50"), ("B2", "tea", "1.00")]
    content = b"".join(b"%-10s%-10s%8s\n" % tuple(cell.encode(encoding) for cell in row) for row in rows)
    assert read(content, SHOW, fixed_width=COLUMNS, encoding=named) == [("订单1", 1234550), ("B2", 100)]


def test_a_header_alone_is_a_day_without_activity(read):
    assert read(HEADER, fixed_width=COLUMNS) == []


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        (ROWS[:-3], 2, "amount ends at 28; the file may be cut"),
        ("A1        bea\n" + ROWS, 1, "note ends at 20"),
        (ROWS.replace("12.50", "error"), 1, "where an amount"),
        (ROWS + HEADER + ROWS, 3, "where an amount"),
        (ROWS + "Total".ljust(21) + "1312.50\n", 3, "row of totals"),
        (ROWS.replace("tea", "茶ea"), 2, "padded by characters"),
        (ROWS.replace("tea", "茶ea").replace("beans", "豆eans"), 1, "padded by characters"),
        (ROWS.replace("B2        tea", "B2       茶a"), 2, "order_id is not whole utf-8 text"),
        ("Service unavailable\n", 1, "neither a row nor a header"),
        ("", 1, "neither a row nor a header"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, content, line, cause):
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(content, fixed_width=COLUMNS)
    assert refusal.value.line == line


@pytest.mark.parametrize("positions", [(0, 5), (21, 8)])
def test_a_column_is_its_first_and_last_position(positions):
    with pytest.raises(ValidationError, match="first and last position"):
        Dialect(fixed_width={"amount": positions})
