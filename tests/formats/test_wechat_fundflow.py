import re
from datetime import date

import pytest

from recon.formats.readers import delimited
from recon.model.errors import IncompleteError
from tests.formats.delivering import deliver

HEADER = (
    "记账时间,微信支付业务单号,资金流水单号,业务名称,业务类型,收支类型,"
    "收支金额(元),账户结余(元),资金变更提交申请人,备注,业务凭证号"
)


def row(business, way, amount, number="4201", voucher="O1", remark=""):
    return [
        "2026-12-01 12:00:00",
        number,
        "4201",
        "交易",
        business,
        way,
        amount,
        "9.00",
        "system",
        remark,
        voucher,
    ]


def bill(rows, summary):
    marked = [",".join(f"`{cell}" for cell in cells) for cells in [*rows, summary.split(",")]]
    lines = [HEADER, *marked[:-1], "资金流水总笔数,收入笔数,收入金额,支出笔数,支出金额", marked[-1]]
    return "".join(line + "\r\n" for line in lines)


ROWS = [
    row("交易", "收入", "100.00", remark="结算总金额 100.00 元;含手续费 0.60 元"),
    row("扣除交易手续费", "支出", "0.60"),
    row("退款", "支出", "9.94", "5031", "R1", "退款总金额10.00元;含手续费0.06元"),
]
BILL = bill(ROWS, "3,1,100.00,2,10.54")
AS_ENTRIES = [
    ("payment", "4201", None, "O1", None, 10000, None),
    ("fee", None, "4201", "O1", None, -60, None),
    ("refund", "5031", "4201", None, "R1", -1000, -6),
]
_FIELDS = ("kind", "channel_txn_id", "alias_id", "order_id", "refund_id", "amount", "fee")


@pytest.fixture
def read(tmp_path):
    def read(text, columns=_FIELDS):
        files = {"bill.csv": text.encode()}
        return (
            deliver(tmp_path, "wechat_fundflow", files, business_date=date(2026, 12, 1))
            .select(columns)
            .rows()
        )

    return read


def test_rows_carry_the_ids_and_amounts_that_the_merchant_knows(read):
    assert read(BILL) == AS_ENTRIES


def test_a_day_without_activity_is_complete_and_empty(read):
    assert read(bill([], "0,0,0.00,0,0.00")) == []


@pytest.mark.parametrize(
    ("business", "incoming", "outgoing"),
    [
        ("交易", "payment", "unknown"),
        ("退款", "unknown", "refund"),
        ("退款关闭", "refund_reversal", "unknown"),
        ("退还交易手续费", "fee", "fee"),
        ("提现", "payout", "payout"),
        ("分账", "unknown", "transfer"),
        ("新类型", "unknown", "unknown"),
    ],
)
def test_the_kind_follows_from_the_type_and_the_direction(read, business, incoming, outgoing):
    rows = [row(business, "收入", "2.00"), row(business, "支出", "1.00")]
    assert read(bill(rows, "2,1,2.00,1,1.00"), ["kind", "amount"]) == [(incoming, 200), (outgoing, -100)]


@pytest.mark.parametrize(
    "remark",
    [
        "",
        "退款总金额9.94元;含手续费0.06元",
        "退款总金额11.00元;含手续费0.06元",
        "退款总金额1.2.3元;含手续费.元",
    ],
)
def test_a_remark_changes_no_amount_unless_its_figures_add_up_to_the_booking(read, remark):
    rows = [row("退款", "支出", "9.94", remark=remark)]
    assert read(bill(rows, "1,0,0,1,9.94"), ["amount", "fee"]) == [(-994, None)]


def test_a_closed_refund_undoes_the_refund_and_its_fee(read):
    rows = [row("退款关闭", "收入", "9.94", remark="退款总金额10.00元;含手续费0.06元")]
    assert read(bill(rows, "1,1,9.94,0,0"), ["amount", "fee"]) == [(1000, 6)]


@pytest.mark.parametrize("remark", ["货款,十二月,", '"引号', "`反引号", "资金流水总笔数 \u2028 \x85"])
def test_merchant_text_never_shifts_a_row(read, remark):
    assert read(BILL.replace("结算总金额", remark)) == AS_ENTRIES


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + BILL.replace("\r\n", "\n").rstrip(),
        BILL.replace("(元)", "（元）").replace("`3,", "`3.0,"),
        BILL.replace(",", "\t"),
        BILL.replace("`", ""),
        BILL.replace(",", " , "),
        re.sub("`..总金额[^;]+;[^;]+", r'"\g<0>"', BILL.replace(",", ";")),
        BILL.replace("\r\n", "\r"),
        BILL.replace("\r\n", "\r\n\r\n"),
        BILL.replace("\r\n", ",,\r\n"),
        "资金账单\r\n" + BILL,
    ],
)
def test_a_bill_saved_another_way_is_the_same_bill(read, saved):
    assert read(saved) == AS_ENTRIES


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (bill(ROWS[:2], "3,1,100.00,2,10.54"), 5, "资金流水总笔数 as 3, but the rows come to 2"),
        (bill([], "1,1,1.00,0,0.00"), 3, "资金流水总笔数 as 1"),
        (BILL.replace("`0.60,", "`0.61,"), 6, "支出金额 as 10.54, but the rows come to 10.55"),
        (BILL.replace("`0.60,", "`-0.60,"), 3, "no sign"),
        (BILL.replace("`收入,", "`其他,"), 2, "收入 or 支出"),
        (BILL.replace("2026-12-01", "2026-12-02"), 2, "not the bill of 2026-12-01"),
        (BILL.replace("结算总金额", "a,`b"), 2, "does not have 11 cells"),
        (BILL.replace(",`R1", ""), 4, "does not have 11 cells"),
        (BILL.replace("`", "").replace("结算总金额", "a,b"), 2, "12 cells under 11 columns"),
        (BILL.replace("业务凭证号", "别的"), 1, "no column 业务凭证号"),
        (BILL + BILL, 7, "rows follow the summary"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, text, line, cause):
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(text)
    assert refusal.value.line == line


def test_a_bill_cut_anywhere_is_refused(read):
    for size in range(len(BILL.rstrip()) - 1, 0, -5):
        with pytest.raises(IncompleteError):
            read(BILL[:size])


@pytest.mark.parametrize("batch_rows", [1, 2, 4])
def test_the_summary_may_fall_across_batches(read, monkeypatch, batch_rows):
    monkeypatch.setattr(delimited, "BATCH_ROWS", batch_rows)
    assert read(BILL) == AS_ENTRIES
