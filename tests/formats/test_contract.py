"""What holds for every format: on golden files, on public samples, and from another package."""

import csv
import json
import os
import re
import subprocess
import sys
import tomllib
from collections import Counter
from decimal import Decimal
from pathlib import Path

import pytest

from recon import formats
from recon.formats.contract import Expected
from recon.model.money import to_major
from recon.pipeline.inspection import inspect_file
from tests.channels.fakes import Scripted
from tests.shop import day
from tests.test_docs import blocks

GOLDEN = sorted(
    Path(str(path).removesuffix(".expected.json"))
    for path in (Path(__file__).parent / "golden").glob("*/*.expected.json")
)
# These have no trailer, so only a manifest or the API's last page proves them whole.
UNPROVED = ("table", "stripe_report", "stripe_balance", "paypal_search")


def name(path):
    return f"{path.parent.name}/{path.name}"


def test_every_format_has_a_golden_file():
    assert {path.parent.name for path in GOLDEN} == set(formats.BUILT_IN)


@pytest.mark.parametrize("format_name", formats.BUILT_IN)
def test_the_formats_with_statements_are_known_as_sequences(format_name):
    assert formats.is_serial(format_name) == bool(formats.load(format_name).statements)


@pytest.mark.parametrize("path", GOLDEN, ids=name)
def test_a_golden_file_is_recognised_and_gives_its_totals(recon, path):
    expected = json.loads(Path(f"{path}.expected.json").read_text("utf-8"))
    _, found, _ = recon("inspect", path, "--json")
    for result in (expected, found):
        result["totals"].sort(key=lambda total: (total["currency"], total["kind"]))
    assert (found, found["format"]) == (expected, path.parent.name)


@pytest.mark.parametrize("path", [path for path in GOLDEN if path.parent.name not in UNPROVED], ids=name)
def test_a_cut_file_is_never_complete_with_other_totals(tmp_path, path):
    content, cut = path.read_bytes(), tmp_path / path.name
    whole = inspect_file(path, path.parent.name, Expected())
    line_ends = [found.end() for found in re.finditer(b"\n", content)]
    for size in {*line_ends, *range(0, len(content), len(content) // 20), *range(len(content))[-12:]}:
        cut.write_bytes(content[:size])
        found = inspect_file(cut, path.parent.name, Expected())
        assert found.reason or found.totals == whole.totals, size


def published(samples):
    with (samples / "EXPECTED.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def by_currency(figure, currency):
    """A sum is one number, or several such as "JPY:3493 USD:39.80"."""
    parts = (part.rpartition(":") for part in figure.split())
    return Counter({code or currency: Decimal(amount) for code, _, amount in parts})


def test_every_public_bill_and_statement_gives_its_published_totals(samples, recon):
    lines = [line for line in published(samples) if not line["file"].startswith("douyin")]
    for file in dict.fromkeys(line["file"] for line in lines):
        own, wanted, found = [line for line in lines if line["file"] == file], Counter(), Counter()
        for line in own:
            wanted.update({key: int(line[key]) for key in ("rows", "pay_count", "refund_count")})
            for key in ("gross_sum", "refund_sum", "fee_sum"):
                wanted.update(
                    {(key, c): sum_ for c, sum_ in by_currency(line[key], line["currency"]).items()}
                )
        code, result, _ = recon("inspect", samples / file, "--json")
        for total in result["totals"]:
            currency, amount = total["currency"], to_major(total["amount"], total["currency"])
            found.update({"rows": total["count"], ("fee_sum", currency): to_major(total["fee"], currency)})
            if total["kind"] in ("payment", "credit"):
                found.update({"pay_count": total["count"], ("gross_sum", currency): amount})
            if total["kind"] in ("refund", "debit"):
                found.update({"refund_count": total["count"], ("refund_sum", currency): -amount})
        assert (file, code, found) == (file, 3 if own[0]["control_total"] == "FAIL" else 0, wanted)
        assert result["format"].startswith(file.partition("/")[0])


@pytest.mark.parametrize(("sample", "block"), [("ledger_query", 0), ("verify_record_query", 1)])
def test_the_manuals_douyin_sources_read_the_public_replies(samples, shop, serve, monkeypatch, sample, block):
    reply = json.loads((samples / f"douyin/{sample}.json").read_text("utf-8"))
    reply["data"]["has_more"] = False
    monkeypatch.setenv("DOUYIN_TOKEN", "clt.fake0123456789")
    examples = [tomllib.loads(text) for text in blocks("apis", "toml") if "douyin" in text]
    source = examples[block]["scope"]["sources"]["bill"]
    source |= {"url": serve(Scripted(reply)).url, "statuses": {"succeeded": ["0", "1", "2"]}}
    source["time"] = False
    shop.configure(bill_source=source).write("local", [])
    assert shop.run()[0].summary()["channel_rows"] == 1


def test_the_manuals_format_works_from_its_own_package(shop, tmp_path):
    [bill], [module], [project] = (blocks("new-format", language) for language in ("text", "python", "toml"))
    [(group, points)] = tomllib.loads(project)["project"]["entry-points"].items()
    (info := tmp_path / "site/acmepay_recon-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: acmepay-recon\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[{group}]\nacmepay = {points['acmepay']}\n")
    (tmp_path / "site/acmepay_recon.py").write_text(module, encoding="utf-8")

    def recon(*arguments):
        command = [sys.executable, "-m", "recon", *map(str, arguments), "--json"]
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        return json.loads(subprocess.run(command, cwd=shop.root, env=environment, capture_output=True).stdout)

    source = {"format": "acmepay", "path": "inbox/bill/{date}*"}
    shop.configure(bill_source=source, currency='"EUR"').write("local", [])
    shop.file("bill").write_text(bill)
    assert recon("run", "--date", day(1))[0]["channel_amount"] == 600
    shop.file("bill").write_text(bill.replace("T2|O-1|RETURN|4.00\n", ""))
    found = recon("inspect", shop.file("bill"))
    assert (found["format"], found["complete"]) == ("acmepay", False)


def test_a_reason_in_chinese_is_printed_in_any_locale(tmp_path):
    (path := tmp_path / "cut.csv").write_bytes((GOLDEN[-2]).read_bytes()[:-200])
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    done = subprocess.run(
        [sys.executable, "-m", "recon", "inspect", path], env=environment, capture_output=True
    )
    assert (done.returncode, "总交易单数" in done.stdout.decode()) == (3, True)
