import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recon.formats.readers import json_lines, text
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError
from tests.formats.tables import reader

ROW = '{"order_id": "A", "amount": 1}\n'


@pytest.fixture
def read(tmp_path):
    return reader(tmp_path)


def test_numbers_never_pass_through_a_float(read):
    row = '{"order_id": 4200000263201902167700963919, "amount": 99999999999999.99, "paid": true}'
    assert read(row, ("order_id", "amount")) == [("4200000263201902167700963919", 9999999999999999)]


def test_a_number_is_not_regrouped_by_a_decimal_comma(read):
    row = '{"order_id": "A", "amount": "1.000,5", "fee": 1.234, "currency": "KWD"}'
    assert read(row, ("amount", "fee"), decimal_mark=",") == [(1000500, 1234)]


def test_columns_may_be_dotted_paths(read):
    rows = '{"order": {"no": "A"}, "amount": 1}\n{"order.no": "B", "amount": 1}\n{"order": null, "amount": 1}'
    assert read(rows, ["order_id"], columns={"order_id": "order.no"}) == [("A",), ("B",), (None,)]


def test_lines_are_true_across_blanks_and_batches(read, monkeypatch):
    monkeypatch.setattr(text, "_BATCH_BYTES", 20)
    rows = f"\ufeff\n{ROW}\n \n  {ROW}{ROW.strip()}".replace("\n", "\r\n")
    assert read(rows, ["line"]) == [(2,), (5,), (6,)]


def test_a_field_may_first_appear_far_down(read, monkeypatch):
    monkeypatch.setattr(text, "_BATCH_BYTES", 4000)
    last = '{"order_id": "B", "amount": 1, "Channel Txn ID": "T", "cost": {"net": 0.1}, "buyer": {"id": 7}}'
    found = read(ROW * 500 + last, ("id", "channel_txn_id", "fee"), columns={"fee": "cost.net"})
    assert found == [(None, None, None)] * 500 + [(None, "T", 10)]


def test_a_status_far_down_is_not_taken_for_the_default(read):
    with pytest.raises(IncompleteError, match="line 1: status is empty"):
        read(ROW * 500 + '{"order_id": "B", "amount": 1, "status": "failed"}')


def test_a_day_without_refunds_need_not_mention_their_field(read):
    assert read(ROW, ["refund_id"], columns={"refund_id": "refund.no"}) == [(None,)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (ROW[:-3], "may be cut"),
        (ROW[:15], "may be cut"),
        (ROW.strip() * 2, "one whole JSON object"),
        ("[1]", "one JSON object"),
        ("null", "one JSON object"),
        (ROW.replace("1", "NaN"), "not JSON"),
        (ROW.replace("1", "1.005"), "more decimals"),
        (ROW.replace('"A"', "4.2e+27"), "into a number"),
        (ROW.replace("1", '1, "cost": 5'), "cost is no object"),
        (ROW.replace('"A"', "[" * 5000 + "]" * 5000), "at most 64 deep"),
    ],
    ids=lambda value: value[:30],
)
@pytest.mark.parametrize("above", [1, 300])
def test_a_refusal_names_the_line_and_the_cause(read, line, cause, above):
    first = ROW.replace("1", '1, "cost": {"net": 0}')
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(first * above + line, columns={"fee": "cost.net"})
    assert refusal.value.line == above + 1


@pytest.mark.parametrize("content", ["", "\n", '{"code": "SYSTEM_ERROR", "message": "try later"}'])
def test_neither_nothing_nor_an_error_is_an_empty_day(read, content):
    with pytest.raises(IncompleteError):
        read(content)


TRICKY = st.text('\\"{}[]:, e1.-咖\n', max_size=8)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(TRICKY, st.decimals(allow_nan=False, allow_infinity=False)), min_size=1))
def test_any_text_and_any_number_come_back_as_written(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "rows.jsonl"
    path.write_text("".join(f'{{"a":{json.dumps(a)},"x":[false,-1],"b":{{"c":{c}}}}}\n' for a, c in rows))
    [cells] = json_lines.read_cells(path, ["a", "b.c"], Dialect())
    assert [(a, Decimal(c)) for a, c in cells.frame.rows()] == rows
