from datetime import date
from decimal import Decimal

import pytest

from recon.demo import alipay, traffic
from recon.formats.readers import delimited
from recon.model.errors import IncompleteError
from tests.formats.alipay_files import PARTNER, framed
from tests.formats.delivering import deliver, zipped

DAY = date(2026, 12, 1)
_START = (
    "支付宝交易号,商户订单号,业务类型,商品名称,创建时间,完成时间,门店编号,门店名称,操作员,终端号,对方账户,"
    "订单金额（元）,商家实收（元）,支付宝红包（元）,集分宝（元）,支付宝优惠（元）,商家优惠（元）,"
    "券核销金额（元）,券名称,商家红包消费金额（元）,卡消费金额（元）,"
)
COLUMNS_25 = _START + "退款批次号/请求号,服务费（元）,分润（元）,备注"
COLUMNS_27 = _START + "退款批次号,服务费（元）,实收净额（元）,商户识别号,交易方式,备注"


def row(kind, trade, order, amount, charged="0.00", request="", discount="0.00", **others):
    received = Decimal(amount) - Decimal(discount)
    return {
        "支付宝交易号": f"{trade}\t",
        "商户订单号": f"{order}\t",
        "业务类型": f"{kind}\t",
        "商品名称": "咖啡豆",
        "创建时间": "2026-11-20 08:00:00",
        "完成时间": "2026-12-01 12:00:00",
        "订单金额（元）": amount,
        "商家实收（元）": str(received),
        "商家优惠（元）": discount,
        "卡消费金额（元）": "0.00",
        "退款批次号/请求号": f"{request}\t",
        "退款批次号": f"{request}\t",
        "服务费（元）": charged,
    } | others


def total(rows, column):
    return sum((Decimal(row[column]) for row in rows), Decimal("0.00"))


def of_type(rows, kind):
    return [row for row in rows if row["业务类型"].strip() == kind]


def detail(rows, totals_of="its rows", header=COLUMNS_25, **period):
    counted = rows if totals_of == "its rows" else totals_of
    footer = [
        f"#{kind}合计：{len(some)}笔，商家实收{word}共{total(some, '商家实收（元）')}元，"
        f"商家优惠{word}共{total(some, '商家优惠（元）')}元"
        for kind, word in (("交易", ""), ("退款", "退款"))
        if counted is not None
        for some in [of_type(counted, kind)]
    ]
    lines = [",".join(row.get(name, "") for name in header.split(",")) for row in rows]
    return framed("业务明细", header, lines, footer, **period)


def summary(rows, **period):
    sums = ("订单金额（元）", "商家实收（元）", "服务费（元）")
    figures = [len(of_type(rows, "交易")), len(of_type(rows, "退款")), *(total(rows, name) for name in sums)]
    header = ",".join(["门店编号,门店名称,交易订单总笔数,退款订单总笔数", *sums])
    lines = [",".join(map(str, [store, "", *figures])) for store in ("其他", "合计")]
    return framed("业务汇总", header, lines, **period)


def bill(*details, totals_of=None):
    members = {f"业务明细_{n}.csv": text for n, text in enumerate(details, 1)}
    return zipped({"业务明细(汇总).csv": summary(ROWS if totals_of is None else totals_of)} | members)


PAYMENT = row("交易", "T1", "O1", "100.00", "-0.58", discount="3.00")
REFUND = row("退款", "T1", "O1", "-20.00", "0.12", "R1")
OTHER = row("交易", "T2", "O2", "5.00", "-0.03")
ROWS = [PAYMENT, REFUND, OTHER]
AS_ENTRIES = [
    ("payment", "T1", None, "O1", None, 10000, 9700, 58),
    ("refund", "T1:R1", "T1", "O1", "R1", -2000, -2000, -12),
    ("payment", "T2", None, "O2", None, 500, 500, 3),
]
DETAIL = detail(ROWS)
_FIELDS = ("kind", "channel_txn_id", "alias_id", "order_id", "refund_id", "amount", "settled_amount", "fee")


@pytest.fixture
def read(tmp_path):
    def read(files, account=PARTNER):
        files = files if isinstance(files, dict) else {"bill": files}
        return (
            deliver(tmp_path, "alipay_trade", files, business_date=DAY, account=account)
            .select(_FIELDS)
            .rows()
        )

    return read


@pytest.mark.parametrize("header", [COLUMNS_25, COLUMNS_27])
def test_both_layouts_are_read_from_a_zip_with_gbk_names(read, header):
    assert read(bill(detail(ROWS, header=header))) == AS_ENTRIES


def test_members_are_told_apart_by_their_titles_whatever_their_names(read):
    assert read(zipped({"SUMMARY.csv": DETAIL, "DETAILS.csv": summary(ROWS)})) == AS_ENTRIES


def test_a_loose_detail_file_is_proved_by_its_own_footer(read):
    assert read(DETAIL) == AS_ENTRIES


@pytest.mark.parametrize("sent", [detail([]), bill(detail([]), totals_of=[])])
def test_a_day_without_activity_is_complete_and_empty(read, sent):
    assert read(sent) == []


@pytest.mark.parametrize("request_number", ["", "T1", "O1"])
def test_a_refund_without_a_request_number_of_its_own_goes_by_its_trade(read, request_number):
    [entry] = read(detail([row("退款", "T1", "O1", "-1.00", request=request_number)]))
    assert entry[:5] == ("refund", "T1", "T1", "O1", None)


def test_one_request_number_in_two_trades_makes_two_refunds(read):
    rows = [row("退款", trade, "O" + trade, "-1.00", request="1") for trade in ("T1", "T2")]
    assert [entry[1] for entry in read(detail(rows))] == ["T1:1", "T2:1"]


@pytest.mark.parametrize("is_counted", [True, False])
def test_an_unknown_type_is_kept_whether_or_not_the_totals_count_it(read, is_counted):
    counted = [*ROWS, row("退款", "T3", "O3", "-7.00")] if is_counted else ROWS
    found = read(bill(detail([*ROWS, row("撤销", "T3", "O3", "-7.00")], counted), totals_of=counted))
    assert found == [*AS_ENTRIES, ("unknown", None, "T3", "O3", None, -700, -700, 0)]


@pytest.mark.parametrize(
    ("first", "last"), [("its rows", "its rows"), (None, "its rows"), (None, ROWS), (ROWS, ROWS)]
)
def test_a_split_bill_is_whole_however_its_footers_count(read, first, last):
    parts = detail(ROWS[:2], first), detail(ROWS[2:], last)
    assert read(bill(*parts)) == AS_ENTRIES
    assert sorted(read(bill(*reversed(parts))), key=str) == sorted(AS_ENTRIES, key=str)


@pytest.mark.parametrize(
    "files",
    [
        {"a.zip": bill(DETAIL, DETAIL)},
        {"a.csv": DETAIL, "b.zip": bill(DETAIL)},
        {"a.csv": DETAIL, "b.csv": summary(ROWS), "c.zip": bill(DETAIL)},
        {"a.zip": bill(DETAIL), "b.zip": bill(DETAIL.replace("05:46:49", "09:00:00"))},
        {"1.csv": detail(ROWS[:2]), "2.csv": detail(ROWS[2:]), "summary.csv": summary(ROWS)},
    ],
)
def test_no_row_is_counted_twice(read, files):
    assert read(files) == AS_ENTRIES


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.zip": zipped({"明细.csv": DETAIL})}, "a.zip: the zip lacks its summary"),
        ({"a.zip": bill()}, "a.zip: it has a summary but no rows"),
        ({"a.csv": summary(ROWS)}, "a summary but no rows"),
        ({"a.zip": bill(detail(ROWS[:2]))}, "交易笔数 as 2, but the rows come to 1 .* a part is missing"),
        ({"a.zip": bill(detail(ROWS[:2], ROWS))}, "lacks a part"),
        ({"a.zip": bill(detail(ROWS[:2]), detail(ROWS[1:]))}, "退款笔数 as 1, but the rows come to 2"),
        ({"a.zip": bill(DETAIL.replace(",100.00,", ",101.00,"))}, "订单金额 as 85.00"),
        ({"a.zip": bill(DETAIL.replace("-0.58", "-0.59"))}, "服务费 as -0.49"),
        ({"a.zip": bill(detail(ROWS[:2], None), detail(ROWS[2:], None))}, "it is cut"),
        (
            {"a.zip": bill(DETAIL), "b.zip": bill(detail(ROWS[:2]), totals_of=ROWS[:2])},
            "a.zip and b.zip differ",
        ),
        ({"a.zip": bill(DETAIL), "b.csv": detail(ROWS[:2])}, "a.zip and b.csv differ"),
        ({"a.csv": DETAIL, "b.csv": detail(ROWS[:2])}, "a.csv and b.csv differ"),
        ({"a.csv": DETAIL, "b.csv": summary(ROWS), "c.csv": summary([])}, "b.csv and c.csv differ"),
        (
            {"a.csv": DETAIL, "b.csv": summary(ROWS).partition("合计")[0]},
            "b.csv, line 6: the summary has no row",
        ),
        ({"a.zip": bill(DETAIL, "别的,东西\r\n")}, "业务明细_2.csv, line 1: it lacks the title"),
        ({"a.zip": bill(DETAIL)[:-40]}, "the zip is cut"),
    ],
)
def test_files_that_do_not_make_one_whole_bill_are_refused_by_name(read, files, cause):
    with pytest.raises(IncompleteError, match=cause):
        read(files)


def test_parts_of_different_accounts_are_refused_even_where_no_account_is_set(read):
    with pytest.raises(IncompleteError, match="not all of one account"):
        read(bill(DETAIL.replace(PARTNER, "2088000000000777")), account=None)


def test_the_account_may_be_given_with_its_suffix(read):
    assert read(DETAIL, account=PARTNER + "0156") == AS_ENTRIES


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (DETAIL.replace(PARTNER, "2088000000000777"), 2, "account 20880000000007770156, not"),
        (detail(ROWS, start="11月30日", end="12月01日"), 3, "not of 2026-12-01"),
        (detail(ROWS, end="12月31日"), 3, "not of 2026-12-01"),
        (DETAIL.replace("#账号", "#别的"), 1, "#账号"),
        (DETAIL.replace("服务费", "费用"), 5, "no column 服务费"),
        (DETAIL.replace("支付宝交易号", "别的"), 1, "no header"),
        (DETAIL.replace(",97.00,", ",97.01,"), 12, "商家实收 as 102.00, but the rows come to 102.01"),
        (DETAIL.replace("T2\t", "2.01607E+27"), 8, "spreadsheet"),
        (DETAIL.replace(",5.00,", ",5.005,"), 8, "more decimals"),
        (DETAIL + DETAIL, 17, "a file holds one bill"),
        (detail([PAYMENT, OTHER | {"商品名称": "豆,大袋"}]), 7, "26 cells under 25 columns"),
        (detail([PAYMENT, OTHER | {"券名称": "满,减,券"}]), 7, "27 cells under 25 columns"),
        (
            detail([OTHER | {"备注": "a"}], header=COLUMNS_25 + ",").replace(",a,", ",,a"),
            6,
            "under no column",
        ),
        (b"\x81\r\n" + DETAIL.encode("big5", "replace"), 1, "encoding"),
        ('{"code":"40004","sub_code":"isp.bill_not_exist"}', 1, "lacks the title"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(read, text, line, cause):
    with pytest.raises(IncompleteError, match=cause) as refusal:
        read(text)
    assert refusal.value.line == line


@pytest.mark.parametrize("goods", ['12" 披萨', '"豆,大袋"', '"精选"咖啡', "#交易合计：9笔", "𠮷野家 €5 ★☆♪"])
def test_merchant_text_never_shifts_a_row(read, goods):
    assert read(detail([PAYMENT | {"商品名称": goods}, *ROWS[1:]])) == AS_ENTRIES


def test_no_product_name_puts_the_encoding_in_doubt(read):
    rows = [OTHER | {"商品名称": f"★＃｜{n}*&+～【】￥#_|"} for n in range(300)]
    assert len(read(detail(rows))) == len(rows)


def _each_line(change):
    return "".join(change(line) + "\r\n" for line in DETAIL.splitlines())


@pytest.mark.parametrize(
    "saved",
    [
        DETAIL.encode("utf-8-sig"),
        DETAIL.encode("utf-16"),
        DETAIL.replace("\r\n", "\n"),
        DETAIL.replace("\r\n", "\r"),
        DETAIL.replace("\t", "").replace(",", "\t"),
        DETAIL.replace("12:00:00", "12:00").replace("2026-12-01", "2026/12/1"),
        DETAIL.replace("#---", "#说明：仅供参考\r\n\r\n#---", 1).replace(
            COLUMNS_25, COLUMNS_25.replace(",", "  ,")
        ),
        DETAIL.partition("#导出时间")[0],
        _each_line(lambda line: line + "," * (24 - line.count(","))),
        _each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    ],
)
def test_a_bill_saved_another_way_is_the_same_bill(read, saved):
    assert read(saved) == AS_ENTRIES


def test_a_bill_cut_anywhere_before_its_last_total_is_refused(read):
    for size in range(0, DETAIL.rindex("元") + 1, 7):
        with pytest.raises(IncompleteError):
            read(DETAIL[:size])


@pytest.mark.parametrize("batch_rows", [1, 2, 4])
def test_the_footer_may_fall_across_batches(read, monkeypatch, batch_rows):
    monkeypatch.setattr(delimited, "BATCH_ROWS", batch_rows)
    assert read(bill(DETAIL)) == AS_ENTRIES


@pytest.mark.parametrize("rows", [0, 3000])
def test_the_demo_writes_a_bill_of_its_sales(read, tmp_path, rows):
    sales = traffic.sales(DAY, rows)
    alipay.write_bill(sales, tmp_path / "demo.zip", DAY)
    found = read((tmp_path / "demo.zip").read_bytes(), account=alipay.ACCOUNT)
    assert [
        (kind, order, refund, abs(amount), fee) for kind, _, _, order, refund, amount, _, fee in found
    ] == (sales.select("kind", "order_id", "refund_id", "amount", "fee").collect().rows())
