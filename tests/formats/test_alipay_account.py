from datetime import date

import pytest

from recon.model.errors import IncompleteError
from tests.formats.alipay_files import PARTNER, framed
from tests.formats.delivering import deliver, zipped

HEADER = (
    "账务流水号,业务流水号,商户订单号,商品名称,发生时间,对方账号,"
    "收入金额（+元）,支出金额（-元）,账户余额（元）,交易渠道,业务类型,备注"
)


def row(kind, income="0.00", outgo="0.00", booking="B1"):
    return f"{booking}\t,T1\t,O1\t,咖啡豆,2026-12-01 12:00:00,**\t,{income},{outgo},9.00,支付宝,{kind},"


def detail(rows, outgo="0笔，共0.00", income="0笔，共0.00", header=HEADER):
    return framed("账务明细", header, rows, [f"#支出合计：{outgo}元", f"#收入合计：{income}元"])


def summary(figures):
    header = "类型,收入笔数,收入金额（+元）,支出笔数,支出金额（-元）,总金额（元）"
    return framed("账务汇总", header, [f"合计,{figures},0.00"])


ROWS = [row("在线支付", "100.00"), row("收费", outgo="-0.60", booking="B2")]
DETAIL = detail(ROWS, "1笔，共-0.60", "1笔，共100.00")


@pytest.fixture
def read(tmp_path):
    def read(content, columns=("kind", "amount")):
        known = {"business_date": date(2026, 12, 1), "account": PARTNER}
        return deliver(tmp_path, "alipay_account", {"bill": content}, **known).select(columns).rows()

    return read


def test_a_row_goes_by_its_booking_and_by_its_trade_and_its_fee_is_a_row_of_its_own(read):
    bill = zipped({"账务明细.csv": DETAIL, "账务明细(汇总).csv": summary("1,100.00,1,-0.60")})
    assert read(bill, ["kind", "channel_txn_id", "alias_id", "order_id", "amount", "fee"]) == [
        ("payment", "B1", "T1", "O1", 10000, None),
        ("fee", "B2", "T1", "O1", -60, None),
    ]


@pytest.mark.parametrize(
    ("business", "incoming", "outgoing"),
    [
        ("在线支付", "payment", "unknown"),
        ("交易付款", "payment", "unknown"),
        ("交易退款", "unknown", "refund"),
        ("收费", "fee", "fee"),
        ("提现", "payout", "payout"),
        ("转账", "unknown", "transfer"),
        ("其它", "unknown", "unknown"),
    ],
)
def test_the_kind_follows_from_the_type_and_the_direction(read, business, incoming, outgoing):
    rows = [row(business, "2.00"), row(business, outgo="-1.00")]
    assert read(detail(rows, "1笔，共-1.00", "1笔，共2.00")) == [(incoming, 200), (outgoing, -100)]


@pytest.mark.parametrize(("cell", "stated"), [("-1.00", "1.00"), ("1.00", "1.00"), ("1.00", "-1.00")])
def test_outgoings_go_out_with_or_without_their_sign(read, cell, stated):
    assert read(detail([row("提现", "", cell)], f"1笔，共{stated}")) == [("payout", -100)]


@pytest.mark.parametrize("counts", [{}, {"income": "1笔，共0.00"}, {"outgo": "1笔，共0.00"}])
def test_a_row_of_nothing_may_count_either_way(read, counts):
    assert read(detail([row("收费")], **counts)) == [("fee", 0)]


def test_further_columns_are_passed_over(read):
    bill = detail([row("在线支付", "1.00") + ",描述"], income="1笔，共1.00", header=HEADER + ",业务描述")
    assert read(bill) == [("payment", 100)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (DETAIL.replace(",-0.60,", ",-0.61,"), "支出金额 as -0.60, but the rows come to -0.61"),
        (detail([*ROWS, row("其它", "1.00")], "1笔，共-0.60", "1笔，共100.00"), "收入笔数 as 1"),
        (detail([row("收费", "", "")]), "line 6: 收入金额（\\+元） is empty, and so is"),
        (DETAIL.partition("#收入合计")[0], "it is cut"),
        (zipped({"a.csv": DETAIL, "b.csv": summary("2,105.00,1,-0.60")}), "a part is missing"),
        (DETAIL.replace("账务明细查询", "业务明细查询"), "lacks the title #支付宝账务明细查询"),
    ],
)
def test_a_bill_that_is_not_whole_is_refused(read, content, cause):
    with pytest.raises(IncompleteError, match=cause):
        read(content)
