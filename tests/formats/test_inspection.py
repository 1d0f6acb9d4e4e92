import gzip
from pathlib import Path
from unittest.mock import Mock

import pytest

from recon.formats.contract import Expected
from recon.formats.readers import text, unpack
from recon.model.dialect import Dialect
from recon.pipeline.inspection import inspect_file
from tests.formats.delivering import zipped

GOLDEN = Path(__file__).parent / "golden"
TEXTS = {
    "wechat_trade/all.csv": "utf-8-sig",
    "wechat_fundflow/basic_account.csv": "utf-8-sig",
    "alipay_trade/25_columns.csv": "gb18030",
    "alipay_account/details.csv": "gb18030",
    "adyen_settlement/batch_41.csv": "utf-8-sig",
    "mt940/two_pages.sta": "utf-8-sig",
    "stripe_report/itemized.csv": "utf-8-sig",
    "stripe_balance/transactions.jsonl": "utf-8-sig",
    "paypal_settlement/STL-20261201.01.009.CSV": "utf-8-sig",
    "paypal_search/transactions.jsonl": "utf-8-sig",
    "table/export.csv": "utf-8-sig",
}


@pytest.fixture
def inspect(tmp_path):
    def inspect(content, **dialect):
        (path := tmp_path / "saved").write_bytes(content)
        return inspect_file(path, None, Expected(currency="CNY", dialect=Dialect(**dialect)))

    return inspect


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize("file", TEXTS)
def test_a_format_is_recognised_after_windows_has_saved_it(inspect, file, encoding):
    sent = GOLDEN / file
    found = inspect(sent.read_text(TEXTS[file]).replace("\n", "\r\n").encode(encoding))
    assert (found.format, found.reason) == (sent.parent.name, None)
    assert found.totals == inspect(sent.read_bytes()).totals


def test_a_statement_is_recognised_though_its_text_is_in_no_one_encoding(inspect):
    mixed = "Müller Gebühr ".encode("cp1252") * 5 + "für ü ".encode("cp850")
    found = inspect((GOLDEN / "mt940/two_pages.sta").read_bytes().replace(b"Card fee", mixed))
    assert (found.format, found.reason) == ("mt940", None)


@pytest.mark.parametrize("dialect", [{}, {"encoding": "gbk"}])
def test_a_file_is_unpacked_and_recoded_once(inspect, monkeypatch, dialect):
    steps = (gzip, "open"), (unpack, "open_zip"), (text, "_recoded")
    for module, name in steps:
        monkeypatch.setattr(module, name, Mock(wraps=getattr(module, name)))
    found = inspect(gzip.compress(zipped({"a.csv": "order_id,amount\n咖啡,1\n"})), **dialect)
    assert (found.reason, found.rows) == (None, 1)
    assert [getattr(*step).call_count for step in steps] == [1, 1, 1]
