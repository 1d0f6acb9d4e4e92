import csv

import polars as pl
import pytest

from recon.formats import wechat_trade
from recon.formats.contract import Expected
from recon.formats.readers import delimited
from recon.model.errors import IncompleteError
from tests.shop import ACCOUNT, ALL, SUMMARY, Shop, day, pay, refund, wechat_bill

PAYMENT, REFUND = (
    pay("4201", "O1", "12.30", fee="0.07000"),
    refund("5031", "O1", "R1", "2.00", fee="-0.01000"),
)
AS_ENTRIES = [("payment", "4201", "O1", None, 1230, 7), ("refund", "5031", "O1", "R1", -200, -1)]
BILL = wechat_bill([PAYMENT, REFUND])

_START = (
    "交易时间,公众账号ID,商户号,{},设备号,微信订单号,商户订单号,用户标识,交易类型,交易状态,付款银行,货币种类,"
)
CURRENT = _START.format("特约商户号") + "应结订单金额,代金券金额,"
LEGACY = _START.format("子商户号") + "总金额,企业红包金额,"
LEGACY_REFUNDS = "微信退款单号,商户退款单号,退款金额,企业红包退款金额,退款类型,退款状态,"
LEGACY_END = "商品名称,商户数据包,手续费,费率"
LEGACY_SUMMARY = "总交易单数,总交易额,总退款金额,总企业红包退款金额,手续费总金额"
SUCCESS = CURRENT + "商品名称,商户数据包,手续费,费率,订单金额,费率备注"
REFUNDS = ALL.replace("微信退款单号", "退款申请时间,退款成功时间,微信退款单号")


@pytest.fixture
def read(tmp_path):
    def read(text, columns=("kind", "channel_txn_id", "order_id", "refund_id", "amount", "fee")):
        (path := tmp_path / "bill.csv").write_bytes(text.encode())
        return pl.concat(wechat_trade.read(path, Expected(day(1), ACCOUNT))).select(columns).rows()

    return read


@pytest.mark.parametrize(
    ("header", "summary", "rows"),
    [
        (ALL, SUMMARY, slice(2)),
        (SUCCESS, "总交易单数,应结订单总金额,手续费总金额,订单总金额", slice(1)),
        (SUCCESS, SUMMARY, slice(1)),
        (REFUNDS, SUMMARY, slice(1, 2)),
        (LEGACY + LEGACY_REFUNDS + LEGACY_END, LEGACY_SUMMARY, slice(2)),
        (
            (LEGACY + LEGACY_REFUNDS + LEGACY_END).replace("企业红包", "代金券或立减优惠"),
            LEGACY_SUMMARY.replace("企业红包", "代金券或立减优惠"),
            slice(2),
        ),
        (LEGACY + LEGACY_END, LEGACY_SUMMARY, slice(1)),
        (LEGACY + "退款申请时间,退款成功时间," + LEGACY_REFUNDS + LEGACY_END, LEGACY_SUMMARY, slice(1, 2)),
        (ALL, SUMMARY, slice(0)),
    ],
)
def test_every_layout_is_read_by_its_column_names(read, header, summary, rows):
    assert read(wechat_bill([PAYMENT, REFUND][rows], header=header, summary=summary)) == AS_ENTRIES[rows]


def test_the_order_amount_is_compared_and_the_amount_after_coupons_is_kept(read):
    rows = [PAYMENT | {"应结订单金额": "10.00"}, REFUND | {"退款金额": "1.50"}]
    assert read(wechat_bill(rows), ["amount", "settled_amount"]) == [(1230, 1000), (-200, -150)]


def test_a_revoked_payment_is_a_refund_and_an_unknown_state_is_kept(read):
    rows = [REFUND | {"交易状态": "REVOKED"}, PAYMENT | {"交易状态": "NEW_THING"}]
    assert read(wechat_bill(rows), ["kind", "refund_id", "amount"]) == [
        ("refund", None, -200),
        ("unknown", None, 1230),
    ]


def test_a_refund_that_failed_moved_no_money(read):
    rows = [REFUND | {"退款状态": state} for state in ("FAIL", "PROCESSING")]
    assert read(wechat_bill(rows), ["status"]) == [("failed",), ("succeeded",)]


def test_merchant_text_never_splits_a_row(read):
    goods = 'a\\ b \\"c" \\` \u2028 \x85 \x0c 总交易单数'
    assert read(wechat_bill([PAYMENT | {"商品名称": goods}, REFUND])) == AS_ENTRIES


@pytest.mark.parametrize(
    "saved",
    [
        BILL.lstrip("\ufeff").replace("\r\n", "\n").rstrip(),
        BILL.replace(",", "\t"),
        BILL.replace("`", ""),
        BILL.replace(",", " , "),
        BILL.replace("\r\n", "\r"),
        BILL.replace("\r\n", "\r\n\r\n"),
        BILL.replace("12:00:00", "12：00：00"),
        "微信支付账单\r\n\r\n" + BILL.lstrip("\ufeff"),
        "\n".join(
            ",".join(f'"{cell}"' for cell in line.split(",")) for line in BILL.lstrip("\ufeff").split()[:1]
        )
        + BILL[BILL.index("\r") :],
    ],
)
def test_a_bill_saved_another_way_is_the_same_bill(read, saved):
    assert read(saved) == AS_ENTRIES


def test_a_bill_cut_anywhere_is_refused_unless_all_that_it_lost_says_nothing(read):
    for size in range(0, len(BILL.rstrip()) - len(".00"), 3):
        with pytest.raises(IncompleteError):
            read(BILL[:size])


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (
            BILL.replace("`12.30,`0.00,`\r", "`12.31,`0.00,`\r"),
            5,
            "订单总金额 as 12.30, but the rows come to 12.31",
        ),
        (BILL.replace("`0.07000", "`0.08000"), 5, "手续费总金额"),
        ("\r\n".join(line for n, line in enumerate(BILL.split("\r\n")) if n != 2), 4, "总交易单数 as 2"),
        (BILL + BILL.lstrip("\ufeff"), 6, "rows follow the summary"),
        (BILL[: BILL.index("总交易单数")], 3, "it is cut"),
        (wechat_bill([PAYMENT | {"occurred_at": "2026-12-02 00:00:00"}]), 2, "not the bill of"),
        (wechat_bill([PAYMENT], on=2), 2, "not the bill of 2026-12-01"),
        (wechat_bill([PAYMENT, REFUND | {"商户号": "7"}]), 3, "not the bill of account"),
        (wechat_bill([PAYMENT | {"商品名称": "a,b"}]), 2, "where an amount"),
        (wechat_bill([PAYMENT | {"fee": "0.00600"}]), 2, "more decimals"),
        (BILL.replace("`", "").replace("4201", "4.20000E+27"), 2, "spreadsheet"),
        (BILL.replace("手续费,", "费用,"), 1, "no column 手续费"),
        (BILL.replace(",订单总金额", ",别的"), 5, "lacks 订单总金额"),
        ('{"code":"NO_STATEMENT_EXIST"}', 1, "no header"),
        ("<xml><return_code>FAIL</return_code></xml>", 1, "no header"),
        ("", 1, "empty"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, text, line, cause):
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(text)
    assert refusal.value.line == line


def test_a_sub_merchants_bill_is_its_own_and_midnight_has_some_slack(read):
    row = PAYMENT | {"商户号": "7", "特约商户号": ACCOUNT, "occurred_at": "2026-11-30 23:59:59"}
    assert read(wechat_bill([row])) == AS_ENTRIES[:1]


@pytest.mark.parametrize(("is_shared", "sub_accounts"), [(True, ["1600000001", None]), (False, [None, None])])
def test_rows_name_their_sub_merchant_only_on_a_shared_bill(tmp_path, is_shared, sub_accounts):
    bill = wechat_bill([PAYMENT | {"特约商户号": "1600000001"}, REFUND | {"特约商户号": "0"}])
    (path := tmp_path / "bill.csv").write_bytes(bill.encode())
    rows = pl.concat(wechat_trade.read(path, Expected(day(1), ACCOUNT, is_shared=is_shared)))
    assert rows["sub_account"].to_list() == sub_accounts


@pytest.mark.parametrize("batch_rows", [1, 2, 3])
def test_the_summary_may_fall_across_batches(read, monkeypatch, batch_rows):
    monkeypatch.setattr(delimited, "BATCH_ROWS", batch_rows)
    assert read(BILL) == AS_ENTRIES


def test_rare_values_among_thousands_of_usual_ones_keep_their_rows(read):
    rows = [REFUND if n % 500 == 7 else PAYMENT for n in range(3000)]
    assert read(wechat_bill(rows)) == [AS_ENTRIES[row is REFUND] for row in rows]


@pytest.mark.parametrize("with_channel_ids", [True, False])
def test_the_45_row_bill_shows_the_planted_faults_its_two_repeated_ids_and_nothing_else(
    samples, tmp_path, with_channel_ids
):
    bill = (samples / "wechat/trade_all_27col_45rows.csv").read_bytes()
    rows = list(csv.DictReader(bill.decode("utf-8-sig").replace("`", "").split("\r\n")[:-3]))
    local = [
        pay(row["微信订单号"], row["商户订单号"], row["订单金额"], fee=row["手续费"])
        if row["交易状态"] == "SUCCESS"
        else refund(row["微信退款单号"], row["商户订单号"], row["商户退款单号"], row["申请退款金额"])
        for row in rows
    ]
    for number, row in enumerate(local):
        row |= {"id": f"L{number}"} if with_channel_ids else {"id": f"L{number}", "channel_txn_id": None}
    local[2]["amount"], local[3]["status"], local[4]["fee"] = "0.04", "pending", "0.01"
    lost = local.pop(0)
    local.append(pay("4200", "GHOST"))
    shop = Shop(tmp_path, bill_format="wechat_trade", start="2019-02-19", rules="grace_days = 0")
    config = shop.root / "recon.toml"
    config.write_text(config.read_text().replace(ACCOUNT, "1921000401"))
    on = -2841
    shop.file("bill", on).write_bytes(bill)
    shop.write("local", local, on)

    assert shop.run(on)[0].status == "matched"
    repeated = ["autotest_20190219135641_73077", "autotest_20190219171945_92936"]
    assert shop.open("category, order_id") == [
        ("amount_mismatch", local[1]["order_id"]),
        *(("duplicate_channel", order) for order in repeated),
        *(("duplicate_local", order) for order in repeated if with_channel_ids),
        ("fee_mismatch", local[3]["order_id"]),
        ("local_unpaid", local[2]["order_id"]),
        ("missing_channel", "GHOST"),
        ("missing_local", lost["order_id"]),
    ]
