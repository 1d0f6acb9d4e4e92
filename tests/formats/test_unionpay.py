from datetime import UTC, date, datetime

import pytest

from recon.model.errors import IncompleteError
from tests.formats.delivering import deliver, zipped

MERCHANT = "777290058100109"
NAME = f"INN26120188ZM_{MERCHANT}"
CORRECTIONS = NAME.replace("ZM", "ZME")
ZM_WIDTHS = [3, 11, 11, 6, 10, 19, 12, 4, 2, 21, 2, 32, 2, 6, 10, 13, 13, 4, 15, 2, 2]
ZM_WIDTHS += [6, 2, 4, 32, 1, 21, 15, 1, 15, 32, 13, 13, 8, 32, 13, 13, 12, 2, 1, 32, 98]
ZME_WIDTHS = [3, 11, 11, 6, 10, 19, 12, 4, 2, 2, 6, 10, 4, 12, 13, 13, 15, 15, 1, 12, 2, 135]
QUERY, REFUND_QUERY = "202612011200000000011", "202612011300000000021"


def record(fields, widths=ZM_WIDTHS):
    """Fields go by their numbers, from 1."""
    cells = (fields.get(n, "").encode("gbk").ljust(width) for n, width in enumerate(widths, 1))
    return b" ".join(cells) + b"\r\n"


PURCHASE = {1: "S22", 5: "1201120000", 7: "000000010000", 10: QUERY, 12: "O1", 20: "01", 28: MERCHANT}
PURCHASE |= {16: "D000000000060", 17: "C000000009940", 30: "777290058100200", 31: "咖啡店"}
REFUND = PURCHASE | {1: "S30", 7: "000000002000", 10: REFUND_QUERY, 12: "R1", 20: "04", 27: QUERY, 41: "O1"}
REFUND |= {16: "C000000000012", 17: "D000000001988", 30: ""}
CORRECTION = {1: "E23", 5: "1125120000", 7: "000000000500", 15: "C000000000003", 16: "D000000000497"}
FILE = record(PURCHASE) + record(REFUND)
AS_ENTRIES = [
    ("payment", QUERY, None, "O1", None, 10000, 60),
    ("refund", REFUND_QUERY, QUERY, "O1", "R1", -2000, -12),
]
_FIELDS = ("kind", "channel_txn_id", "alias_id", "order_id", "refund_id", "amount", "fee")


@pytest.fixture
def read(tmp_path):
    def read(files, columns=_FIELDS, **known):
        known = {"business_date": date(2026, 12, 1), "account": MERCHANT} | known
        return deliver(tmp_path, "unionpay", files, **known).select(columns).rows()

    return read


@pytest.mark.parametrize(
    "files",
    [
        {NAME: FILE},
        {"renamed.txt": FILE},
        {NAME: FILE.replace(b"\r\n", b" \n")},
        {"a.zip": zipped({NAME: FILE})},
        {"a.zip": zipped({NAME: FILE}), NAME: FILE},
        {
            "a.zip": zipped(
                {"RD2010": "商户清算汇总", CORRECTIONS: "", NAME.replace("ZM", "PED"): "", NAME: FILE}
            )
        },
    ],
)
def test_purchases_and_refunds_are_read_once_by_their_byte_positions(read, files):
    assert read(files) == AS_ENTRIES


def test_chinese_text_does_not_shift_the_fields_after_it(read):
    fields = REFUND | {31: "北京朝阳咖啡店", 35: "十二月的订单", 41: "O" * 32}
    assert read({NAME: record(fields)}, ["order_id"]) == [("O" * 32,)]


def test_an_empty_file_in_its_zip_is_a_day_without_activity(read):
    assert read({"a.zip": zipped({NAME: ""})}) == []


@pytest.mark.parametrize("name", [CORRECTIONS, "renamed.txt"])
def test_a_correction_is_kept_for_a_person_to_explain(read, name):
    files = {"a.zip": zipped({name: record(CORRECTION, ZME_WIDTHS), NAME: FILE})}
    assert read(files) == [*AS_ENTRIES, ("unknown", None, None, None, None, -500, -3)]


@pytest.mark.parametrize(
    ("fields", "entry"),
    [
        (REFUND | {1: "V52", 20: "31"}, ("refund", -2000, -12)),
        (PURCHASE | {1: "S99"}, ("payment", 10000, 60)),
        (PURCHASE | {1: "S99", 20: "77"}, ("unknown", 10000, 60)),
        (REFUND | {1: "S99", 20: "77"}, ("unknown", -2000, -12)),
        (PURCHASE | {17: "D000000009940"}, ("unknown", -10000, 60)),
        (PURCHASE | {16: " 000000000000"}, ("payment", 10000, 0)),
        (REFUND | {16: "", 17: ""}, ("refund", -2000, None)),
    ],
)
def test_the_kind_follows_from_the_codes_and_the_direction(read, fields, entry):
    assert read({NAME: record(fields)}, ["kind", "amount", "fee"]) == [entry]


@pytest.mark.parametrize("name", [NAME.replace("261201", "270101"), "renamed.txt"])
def test_the_last_hour_of_a_year_is_cleared_in_the_next(read, name):
    found = read(
        {name: record(PURCHASE | {5: "1231233000"})}, ["occurred_at"], business_date=date(2027, 1, 1)
    )
    assert found == [(datetime(2026, 12, 31, 15, 30, tzinfo=UTC),)]


@pytest.mark.parametrize(("name", "time"), [(NAME, datetime(2026, 12, 1, 4, tzinfo=UTC)), ("renamed", None)])
def test_without_a_business_date_only_the_name_gives_the_year(read, name, time):
    assert read({name: record(PURCHASE)}, ["occurred_at"], business_date=None) == [(time,)]


def test_rows_name_their_sub_merchant_only_on_a_shared_file(read):
    assert read({NAME: FILE}, ["sub_account"], is_shared=True) == [("777290058100200",), (None,)]
    assert read({NAME: FILE}, ["sub_account"]) == [(None,), (None,)]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({NAME.replace("261201", "261202"): FILE}, "the file of 2026-12-02, not of 2026-12-01"),
        ({NAME.replace("100109", "100777"): FILE}, "account 777290058100777, not"),
        ({"a": record(PURCHASE | {5: "1130120000"})}, "line 1: .* not the bill of 2026-12-01"),
        ({"a": record(PURCHASE | {28: "777290058100777"})}, "line 1: .* not the bill of account"),
        ({NAME: FILE[:-300]}, "line 2: .* may be cut"),
        ({NAME: b""}, "the file is empty"),
        ({"a": b"<html>respCode=98</html>"}, "not a record"),
        ({NAME: record(PURCHASE | {7: "100.00"})}, "line 1: 交易金额 is '100.00'"),
        ({NAME: record(PURCHASE | {7: "-00000010000"})}, "line 1: 交易金额"),
        ({NAME: record(PURCHASE | {16: "0000000000060"})}, "line 1: 商户手续费 .* C or D"),
        ({NAME: record(PURCHASE | {5: "1301120000"})}, "line 1: 交易传输时间"),
        ({NAME: record(PURCHASE | {1: "S99", 20: "77", 17: ""})}, "which way the money went"),
        ({NAME: FILE, "b": record(PURCHASE)}, f"{NAME} and b differ"),
        ({"a.zip": zipped({CORRECTIONS: record(CORRECTION, ZME_WIDTHS)})}, "no ZM file"),
        ({"a.zip": zipped({NAME: FILE, NAME.replace("ZM", "PED"): "1"})}, "cannot read PED files"),
    ],
)
def test_a_refusal_names_the_cause(read, files, cause):
    with pytest.raises(IncompleteError, match=cause):
        read(files)
