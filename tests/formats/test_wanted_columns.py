import zipfile
from pathlib import Path

import polars as pl
import pytest

from recon import formats
from recon.formats.contract import Expected
from tests.formats.delivering import deliver

GOLDEN = Path(__file__).parent / "golden"
WANTS = frozenset({"method", "ref_id", "memo"})
NET = pl.coalesce("settled_amount", "amount") - pl.col("fee").fill_null(0)
FILES = [path for path in sorted(GOLDEN.glob("*/*")) if not path.name.endswith(".expected.json")]
FILES = [path for path in FILES if path.parent.name != "table"]


@pytest.fixture
def read(tmp_path):
    def read(name, *edits, wants=WANTS, encoding="utf-8"):
        content = (GOLDEN / name).read_bytes()
        for old, new in edits:
            assert old.encode(encoding) in content
            content = content.replace(old.encode(encoding), new.encode(encoding))
        return deliver(tmp_path, Path(name).parent.name, {Path(name).name: content}, wants=wants)

    return read


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_columns_are_empty_unless_wanted_and_change_nothing_else(read, path):
    plain = read(path, wants=frozenset())
    assert plain.select(*WANTS).count().row(0) == (0, 0, 0)
    assert read(path).drop(WANTS).equals(plain.drop(WANTS))
    if statements := formats.load(path.parent.name).statements:
        assert statements(path, Expected(wants=WANTS)) == statements(path, Expected())


def test_the_method_is_as_the_bill_writes_it(read):
    assert read("wechat_trade/all.csv", ("`,`SUCCESS", "`JSAPI,`SUCCESS"))["method"][0] == "JSAPI"
    assert read("adyen_settlement/batch_41.csv")["method"][:3].to_list() == ["visa", "mc", "jcb"]
    assert read("alipay_account/details.csv")["method"][0] == "支付宝"
    edit = "-7.48,,,,", "-7.48,,,花呗,"
    assert read("alipay_trade/27_columns.csv", edit, encoding="gbk")["method"][0] == "花呗"


def test_unionpay_gives_its_method_as_a_code(tmp_path):
    with zipfile.ZipFile(next(GOLDEN.glob("unionpay/*.zip"))) as archive:
        record = archive.read(next(name for name in archive.namelist() if "ZM_" in name)).splitlines()[0]
    content = record[:194] + b"0001" + record[198:] + b"\r\n"
    assert deliver(tmp_path, "unionpay", {"zm": content}, wants=WANTS)["method"].to_list() == ["0001"]


@pytest.mark.parametrize(
    ("name", "own_id"),
    [
        ("wechat_fundflow/basic_account.csv", "1000000001202612011"),
        ("alipay_account/details.csv", "202612010001"),
    ],
)
def test_a_withdrawal_alone_names_a_payout(read, name, own_id):
    named = read(name).drop_nulls("ref_id")
    assert named.select("kind", "amount", "ref_id").rows() == [("payout", -100_000, own_id)]


def test_a_withdrawal_that_comes_back_is_a_positive_payout(read):
    edits = ("提现,`支出", "提现,`收入"), ("`1,`1250.00,`3,`1017.44", "`2,`2250.00,`2,`17.44")
    named = read("wechat_fundflow/basic_account.csv", *edits).drop_nulls("ref_id")
    assert named.select("kind", "amount", "ref_id").rows() == [("payout", 100_000, "1000000001202612011")]


@pytest.mark.parametrize("hidden", [[], ["Markup"], ["Commission", "Markup", "Scheme Fees", "Interchange"]])
def test_an_adyen_batch_adds_up_to_its_payout_whichever_fees_it_shows(read, hidden):
    rows = read("adyen_settlement/batch_41.csv", *((f"{name} (NC)", f"No {name}") for name in hidden))
    assert set(rows["ref_id"]) == {"batch 41, AcmeECOM"}
    assert set(rows.select(pl.coalesce("settled_currency", "currency")).to_series()) == {"EUR"}
    assert rows.filter(pl.col("kind") != "payout").select(NET.sum()).item() == 120_000
    assert rows.filter(kind="payout")["amount"].item() == -120_000


def test_a_stripe_payout_adds_up_with_a_partial_capture_and_its_reversal_names_it(tmp_path):
    header, *lines = (GOLDEN / "stripe_report/itemized.csv").read_text().splitlines()
    report = [f"{header},automatic_payout_id,payment_method_type", *(f"{line},po_1,card" for line in lines)]
    report += [
        "txn_8,2026-12-01 15:00:00,usd,-1238.10,0,-1238.10,payout,po_1,,,,,,,,,",
        "txn_9,2026-12-01 16:00:00,usd,1238.10,0,1238.10,payout_reversal,po_1,,,,,,,,po_2,",
    ]
    rows = deliver(tmp_path, "stripe_report", {"r.csv": "\n".join([*report, ""]).encode()}, wants=WANTS)
    paid = rows.filter(pl.col("kind") != "payout")
    assert paid.group_by("ref_id", "method").agg(NET.sum()).rows() == [("po_1", "card", 123_810)]
    payouts = rows.filter(kind="payout").select("ref_id", "amount", "alias_id")
    assert payouts.rows() == [("po_1", -123_810, None), ("po_1", 123_810, "po_2")]


@pytest.mark.parametrize("name", ["<Nm>Stripe</Nm>", "<Pty><Nm>Stripe</Nm></Pty>"])
def test_a_camt_memo_has_the_counterparty_references_and_every_line(read, name):
    parties = f"<RltdPties><Dbtr>{name}</Dbtr><Cdtr><Nm>Us</Nm></Cdtr></RltdPties>"
    lines = f"<Ustrd>{'x' * 136} po_</Ustrd><Ustrd>123</Ustrd>"
    memos = read("camt053/statement_41.xml", ("<RmtInf>", f"{parties}<RmtInf>{lines}"))["memo"]
    assert memos.to_list() == [f"Stripe SO-1001 {'x' * 136} po_123 Café am Markt", "PO-7 PO-8"]


def test_an_mt940_memo_keeps_words_whole(read):
    edits = ("Kaffeebohnen", "Kaffee?22bohnen"), ("am Markt", "am Ma?33rkt"), ("Card fee", "Card f\nee")
    memos = read("mt940/two_pages.sta", *edits)["memo"].to_list()
    first = "Café am Markt EREF+SO-1001 SVWZ+Kaffeebohnen, große Tüte GUTSCHRIFT"
    assert memos == [first, "STORNO", "Card fee", "Card fee"]


def test_a_memo_is_cut_at_500_characters(read):
    assert read("mt940/two_pages.sta", ("Card fee", "x" * 600))["memo"][-1] == "x" * 500
