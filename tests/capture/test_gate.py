"""Absence is not evidence: a day is matched only on files that prove themselves."""

import gzip
import hashlib
import json
import os

import pytest

from recon.formats import table
from recon.formats.readers import unpack
from recon.pipeline import stages
from recon.pipeline.reconcile import reconcile
from recon.store.run import Run
from tests.formats.test_wechat_trade import REFUNDS, SUCCESS
from tests.shop import ACCOUNT, SCOPE, day, pay, refund, wechat_bill

ROWS = [pay("A"), pay("B"), refund("R", "O-A", "R1", "2.00")]
BILL = wechat_bill(ROWS).encode()


@pytest.fixture
def shop(shop):
    shop.configure(bill_format="wechat_trade", rules="grace_days = 0").write("local", ROWS)
    return shop


@pytest.mark.parametrize(
    ("content", "status"),
    [
        pytest.param(None, "waiting", id="missing"),
        pytest.param(b"", "incomplete", id="empty"),
        pytest.param(BILL[:-200], "incomplete", id="cut"),
        pytest.param(gzip.compress(BILL)[:-30], "incomplete", id="cut gzip"),
        pytest.param(BILL.replace(b"`10.00", b"`11.00", 1), "incomplete", id="altered"),
        pytest.param(wechat_bill([pay("C")], on=2).encode(), "incomplete", id="wrong day"),
        pytest.param(wechat_bill([pay("C") | {"商户号": "7"}]).encode(), "incomplete", id="wrong account"),
        pytest.param(b'{"code":"STATEMENT_CREATING"}', "incomplete", id="error body"),
    ],
)
def test_a_bad_bill_yields_no_difference_and_the_day_heals(shop, content, status):
    if content is not None:
        shop.file("bill").write_bytes(content)
    [refused] = shop.run()
    assert refused.status == status
    assert "inbox/bill/2026-12-01" in refused.reason
    assert shop.sql("select count(*) from differences union all select count(*) from entries") == [(0,), (0,)]

    shop.file("bill").write_bytes(BILL)
    shop.run()
    assert shop.sql("select status, reason, matched from days") == [("matched", None, 3)]


def test_the_match_stage_checks_the_verdict_itself(shop):
    shop.file("bill").write_bytes(BILL[:-200])
    with Run.start(shop.workspace, "test") as run:
        scope = run.workspace.scopes[SCOPE]
        assert stages.match(run, scope, day(1)).status == "waiting"
        stages.capture(run, scope, day(1))
        refused = stages.match(run, scope, day(1), again=True)
    assert (refused.status, refused.matching) == ("incomplete", None)


def test_an_incomplete_new_version_leaves_the_last_good_results(shop):
    shop.reconcile(ROWS[1:], ROWS)
    before = shop.sql("from differences")
    shop.file("bill").write_bytes(BILL[:-200])
    shop.run()
    assert shop.sql("select status, version, matched_version, confirmed from days") == [
        ("incomplete", 2, 1, 1)
    ]
    assert shop.sql("from differences") == before


def test_a_day_without_activity_is_complete_and_empty(shop):
    shop.reconcile([], [])
    assert shop.sql("select status, channel_rows, local_amount from days") == [("matched", 0, 0)]


def test_raw_bytes_are_archived_under_their_digest_and_outlive_the_inbox(shop):
    first = shop.reconcile(ROWS, ROWS)
    sha256 = hashlib.sha256(BILL).hexdigest()
    for side in ("bill", "local"):
        shop.file(side).write_text("overwritten")
        shop.file(side).unlink()
    assert (shop.root / "var/lake/raw" / sha256[:2] / sha256).read_bytes() == BILL
    assert shop.run() == [first]

    shop.configure(bill_format="wechat_trade", local='where.kind = "payment"').run()
    assert shop.open("category, kind") == [("missing_local", "refund")]


def test_the_same_content_is_no_new_version_however_it_is_named_or_packed(shop):
    first = shop.reconcile(ROWS, ROWS)
    os.utime(shop.file("bill"))
    assert shop.run()[0].result == first.result
    shop.file("bill", suffix=" (1).csv.gz").write_bytes(gzip.compress(BILL))
    shop.file("bill", suffix=".csv.part").write_bytes(BILL[:50])
    [again] = shop.run()
    assert (again.status, again.version, again.result) == ("matched", 1, first.result)


def test_an_edit_that_keeps_the_size_and_the_modification_time_is_seen(shop):
    shop.reconcile(ROWS, ROWS)
    path, stat = shop.file("local"), shop.file("local").stat()
    path.write_bytes(path.read_bytes().replace(b"10.00", b"11.00", 1))
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    shop.run()
    assert shop.open() == ["amount_mismatch"]


def test_different_files_for_one_day_are_named(shop):
    shop.file("bill").write_bytes(BILL)
    shop.file("bill", suffix="-v2.csv").write_text(wechat_bill(ROWS[:1]))
    [refused] = shop.run()
    assert refused.status == "incomplete"
    assert "2026-12-01-v2.csv and inbox/bill/2026-12-01.csv differ" in refused.reason


def test_a_bill_of_payments_waits_for_the_bill_of_refunds(shop):
    shop.file("bill", suffix="-success.csv").write_text(wechat_bill(ROWS[:2], header=SUCCESS))
    assert shop.run()[0].status == "waiting"
    shop.file("bill", suffix="-refund.csv").write_text(wechat_bill(ROWS[2:], header=REFUNDS))
    assert shop.run()[0].result.figures.matched == 3


def test_a_file_that_grows_while_it_is_read_is_waited_for(shop, monkeypatch):
    read = table.read

    def read_while_writing(path, expected):
        yield from read(path, expected)
        with path.open("a") as file:
            file.write("\n")

    monkeypatch.setattr(table, "read", read_while_writing)
    waiting = shop.reconcile(ROWS, ROWS[:1])
    assert (waiting.status, waiting.reason) == (
        "waiting",
        "local: inbox/local/2026-12-01.csv is still being written",
    )


def test_a_gzip_bomb_is_refused(shop, monkeypatch):
    monkeypatch.setattr(unpack, "_ALWAYS_ALLOWED_BYTES", 1000)
    shop.file("bill").write_bytes(gzip.compress(b"\n" * 3_000_000))
    assert "more than 200 times" in shop.run()[0].reason


def test_another_encoding_is_recognised_and_a_named_one_must_be_right(shop):
    shop.file("bill").write_bytes(BILL.decode("utf-8-sig").encode("gbk"))
    assert shop.run()[0].status == "matched"
    assert "encoding" in shop.configure(bill_format="wechat_trade", bill='encoding = "ascii"').run()[0].reason


class TestManifests:
    @pytest.fixture
    def run(self, shop):
        def run(manifest, settings=""):
            shop.configure(
                bill_format="wechat_trade", local=f'manifest = "inbox/local/{{date}}.json"\n{settings}'
            )
            shop.file("bill").write_bytes(BILL)
            if manifest is not None:
                shop.file("local", suffix=".json").write_text(json.dumps(manifest))
            return shop.run()[0]

        return run

    def test_the_day_waits_for_its_manifest(self, run):
        assert run(None).status == "waiting"

    def test_a_manifest_that_agrees(self, shop, run):
        content = shop.file("local").read_bytes()
        shop.file("local").write_bytes(gzip.compress(content))
        digests = {name: hashlib.new(name, content).hexdigest().upper() for name in ("sha256", "sha1")}
        assert run({"rows": 3, "amount": "18.00", "date": "2026-12-01", **digests}).status == "matched"

    @pytest.mark.parametrize(
        ("manifest", "cause"),
        [
            ({"rows": 4}, "states 4 rows, but there are 3"),
            ({"amount": 18.01}, "18.01 CNY, but the rows come to 18.00"),
            ({"amount": {"CNY": "18", "USD": "1"}}, "1 USD"),
            ({"sha256": "0" * 64}, "that its sender states"),
            ({"rows": 3, "date": "2026-12-02"}, "is for 2026-12-02"),
            ({"rows": 3, "account": "7"}, "is for 7"),
            ({"row_count": 3}, "row_count"),
            ({}, "states none"),
        ],
    )
    def test_a_manifest_that_does_not_agree(self, run, manifest, cause):
        refused = run(manifest)
        assert refused.status == "incomplete"
        assert cause in refused.reason

    def test_a_manifest_speaks_of_the_rows_that_where_leaves_out_too(self, run):
        assert (
            run({"rows": 3, "amount": "18.00"}, 'where.kind = "payment"').snapshots["local"].entries.rows == 2
        )

    def test_parts_are_waited_for_and_strangers_refused(self, shop, run):
        header, *lines = shop.file("local").read_text().splitlines()
        shop.file("local").write_text("\n".join([header, *lines[:2]]))
        manifest = {
            "rows": 3,
            "files": [{"name": "2026-12-01.csv", "rows": 2}, {"name": "2026-12-01.2.csv", "rows": 1}],
        }
        assert run(manifest).status == "waiting"
        shop.file("local", suffix=".2.csv").write_text("\n".join([header, lines[2]]))
        assert run(manifest).result.figures.matched == 3
        shop.file("local", suffix=".3.csv").write_text(header)
        assert "2026-12-01.3.csv: the manifest does not list" in run(manifest).reason


def test_currencies_share_one_capture_and_a_stray_currency_surfaces(shop):
    rows = [pay("A"), pay("B", currency="USD"), pay("C", currency="JPY", amount="500")]
    shop.configure(currency='["CNY", "USD"]').deliver(1, rows, rows[:2])
    cny, usd = shop.run()
    assert cny.snapshots == usd.snapshots
    assert shop.sql("select currency, channel_rows, channel_amount, matched from days order by 1") == [
        ("CNY", 2, 1000, 1),
        ("USD", 1, 1000, 1),
    ]
    assert shop.open("currency, channel_currency, channel_amount_major") == [("CNY", "JPY", 500)]


def test_a_currency_whose_scope_has_not_started_still_surfaces(shop):
    config = shop.configure().root / "recon.toml"
    block = config.read_text()
    config.write_text(block + block.replace('"CNY"', '"USD"').replace(str(day(1)), str(day(10))))
    shop.deliver(1, [pay("A", currency="USD")], [])
    with Run.start(shop.workspace, "test") as run:
        reconcile(run, [(run.workspace.scopes[SCOPE], [day(1)])])
    assert shop.open("currency, channel_currency") == [("CNY", "USD")]


def test_a_bill_of_payments_confirms_no_missing_refund_beside_it(shop):
    shop.configure(bill_format="wechat_trade").reconcile(ROWS[:1], ROWS)
    shop.write("local", [], on=2)
    shop.file("bill", 2).write_text(wechat_bill([], header=SUCCESS))
    shop.run(2)
    assert shop.open("kind, state") == [("payment", "confirmed"), ("refund", "pending")]
    shop.file("bill", 2, "-refund.csv").write_text(wechat_bill([], header=REFUNDS))
    shop.run(2)
    assert shop.open("state") == ["confirmed"] * 2


def test_parts_may_share_a_manifest_and_leave_the_inbox_one_by_one(shop):
    shop.configure(bill_format="wechat_trade", bill='manifest = "inbox/bill/{date}.json"')
    shop.file("bill", suffix="-success.csv").write_text(wechat_bill(ROWS[:2], header=SUCCESS))
    shop.file("bill", suffix="-refund.csv").write_text(wechat_bill(ROWS[2:], header=REFUNDS))
    shop.file("bill", suffix=".json").write_text('{"rows": 3}')
    for path in (shop.root / "inbox/bill").iterdir():
        assert shop.run()[0].status == "matched"
        path.unlink()


def test_one_reissued_part_does_not_clear_the_other_parts_differences(shop):
    shop.reconcile(ROWS, ROWS[:2])
    shop.file("bill").write_text(wechat_bill(ROWS[:2], header=SUCCESS))
    assert "its earlier version has refund rows" in shop.run()[0].reason
    assert shop.open("category, kind") == [("missing_local", "refund")]


def test_archived_files_do_not_stand_in_for_another_path(shop):
    shop.reconcile(ROWS, ROWS)
    config = shop.root / "recon.toml"
    right = config.read_text()
    config.write_text(right.replace("inbox/bill", "elsewhere"))
    assert shop.run()[0].status == "waiting"
    shop.file("bill").unlink()
    config.write_text(right)
    assert shop.run()[0].status == "matched"


def test_entries_read_under_other_settings_are_not_matched_again(shop):
    shop.reconcile(ROWS, ROWS)
    config = shop.root / "recon.toml"
    right = config.read_text()
    config.write_text(right.replace(ACCOUNT, "7"))
    assert "settings have changed" in shop.run(rematch=True)[0].reason
    config.write_text(right)
    assert [(healed.status, healed.reason) for healed in shop.run()] == [("matched", None)]


def test_a_reader_that_trips_makes_only_its_own_day_incomplete(shop, monkeypatch):
    read = table.read
    monkeypatch.setattr(
        table, "read", lambda path, expected: read(path, expected) if "02" in path.name[-6:] else int("x")
    )
    for on in (1, 2):
        shop.deliver(on, [], [])
    assert [result.status for result in shop.run(1, 2)] == ["incomplete", "matched"]
