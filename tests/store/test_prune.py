"""Pruning makes room, and everything that rests on the lake still holds."""

import os
import shutil
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest
from sqlalchemy import select

from recon.desk import audit
from recon.pipeline import raw_lines, uploads
from recon.reports import bundle, bundle_check
from recon.store import backup, restore, schema, views
from recon.store.control import Control
from recon.store.lake import AlteredError, Lake
from recon.store.prune import Pruning
from recon.store.run import Run, utc_now
from tests.capture.test_sequence import batch
from tests.close.books import Books
from tests.shop import SCOPE, day, noon, pay

A, B, C = pay("A"), pay("B"), pay("C")
OUTCOMES = "select business_date, side, channel_txn_id, outcome from outcomes order by all"


def after(days):
    """Later than both the files' times and the books' clock."""
    instant = max(utc_now(), noon(9)) + timedelta(days)
    return lambda: instant


def prune(shop, days=40, *, is_dry=False):
    with Run.start(shop.workspace, "prune", after(days)) as run:
        return Pruning(run, is_dry=is_dry).prune(timedelta(30))


def stored(shop, pattern="lake/**/*"):
    return {path for path in (shop.root / "var").glob(pattern) if path.is_file()}


def findings(shop):
    return audit.verify(Control(shop.root / "var")).findings


def test_all_that_rests_on_the_lake_holds_after_a_prune(store, shop, stack, tmp_path, lazy_views):
    books = Books(shop.configure(rules="grace_days = 0"), stack)
    lake = books.desk.run.lake
    books.deliver(1, [A, A], [A, A])
    closed = books.close()
    digest = bundle.write(books.desk, closed.id, tmp_path / "bundle.zip")
    books.reopen()
    books.run(1, again=True)
    books.deliver(1, [A], [A])
    cited = []
    for amount in ("11.00", "12.00", "10.00"):
        books.deliver(2, [B], [B | {"amount": amount}])
        cited.append(lake / books.day(2).matching.entries["local"].path)
    books.deliver(3, [C], [C])
    uncited = lake / books.day(3).matching.entries["bill"].path
    books.deliver(3, [], [])
    [ticket] = books.tickets("amount_mismatch")
    before = shop.sql(OUTCOMES), raw_lines.of(books.desk, ticket)
    assert "12.00" in before[1][1].text

    stack.close()
    assert prune(shop).findings == []
    books.configure()
    assert [path.exists() for path in (*cited, uncited.parent)] == [True, True, True, False]
    assert {path.suffix for path in stored(shop, "lake/raw/*/*")} == {".zst"}
    assert all(alias.exists() for alias in (shop.root / "var/views").rglob("*"))
    assert (shop.sql(OUTCOMES), raw_lines.of(books.desk, ticket), findings(shop)) == (*before, [])
    assert bundle.write(books.desk, closed.id, tmp_path / "again.zip") == digest
    assert bundle_check.verify(tmp_path / "again.zip").findings == []
    assert backup.make(shop.root, tmp_path / "saved", noon(9)).findings == []

    books.run(1, 2, 3, again=True)
    assert shop.sql(OUTCOMES) == before[0]
    books.deliver(3, [C], [C])  # The same bytes as a compressed file's.
    assert ([change.added for change in books.day(3).latest_changes], findings(shop)) == ([1, 1], [])


def test_compressed_files_are_restored_and_read_again_from_the_archive(shop, tmp_path, lazy_views):
    source = {"format": "adyen_settlement", "path": "inbox/bill/*"}
    shop.configure(bill_source=source, account='account = "Acme"')
    (shop.root / "inbox/bill/a").write_text(batch(9, 1, "P1"))
    shop.write("local", [pay("P1")])
    shop.run()
    before = shop.sql(OUTCOMES)
    prune(shop)
    backup.make(shop.root, tmp_path / "saved", noon(9))
    shop.root = tmp_path / "new"  # With no inbox, and then other settings.
    restore.restore(backup.Backup.open(tmp_path / "saved"), shop.root, noon(9))
    shop.configure(bill_source=source, account='account = "Acme"', timezone="Asia/Tokyo")
    [found] = shop.run()
    assert (found.status, found.captures, shop.sql(OUTCOMES), findings(shop)) == ("matched", 2, before, [])


def test_files_stay_seven_days_after_they_were_superseded_however_old(shop, lazy_views):
    shop.reconcile([A], [A])
    orphan = shop.root / "var/lake/entries/2026-11-01" / ("0" * 32) / "entries.parquet"
    orphan.parent.mkdir(parents=True)
    orphan.touch()
    assert (prune(shop, 6).superseded.files, prune(shop, 8).superseded.files, orphan.exists()) == (
        0,
        1,
        False,
    )
    with views.connect(Control(shop.root / "var")) as analyst:
        shop.deliver(1, [A, B], [A, B])
        shop.run(clock=after(20))
        assert prune(shop, 26).superseded.files == 0
        assert len(analyst.execute(OUTCOMES).fetchall()) == 2
    before, foreseen = stored(shop), prune(shop, 28, is_dry=True)
    assert (stored(shop), foreseen.superseded.files) == (before, 4)
    assert (prune(shop, 28), len(shop.sql(OUTCOMES))) == (foreseen, 4)


def test_a_run_that_has_slept_for_weeks_can_still_publish(store, shop):
    with Run.start(shop.workspace, "asleep", lambda: utc_now() - timedelta(1)) as run:
        with run.lake.attempt("entries", day(1)) as folder:
            (folder / "entries.parquet").touch()
        done = prune(shop)
        assert (done.superseded.files, done.runs) == (0, 0)
    assert prune(shop).superseded.files == 1


def test_a_sources_latest_snapshot_stays_for_when_its_settings_come_back(shop, lazy_views):
    first = shop.reconcile([A], [A])
    shop.configure(timezone="Asia/Tokyo").run()
    prune(shop)
    [found] = shop.configure().run()
    assert (found.status, found.snapshots) == ("matched", first.snapshots)


def test_every_version_of_a_day_with_an_upload_stays(shop, stack, lazy_views):
    books = Books(shop.configure(rules="grace_days = 0"), stack)
    shop.deliver(1, [A], [A])
    sent = shop.file("bill").rename(shop.root / "from the portal.csv")
    offer = uploads.Offer(books.desk, books.clerk, books.desk.scope(SCOPE), "bill", day(1), "bill.csv", sent)
    uploads.capture(books.desk, offer.submit("it never came"))
    books.run(1)
    uploaded = books.desk.run.lake / books.day().matching.entries["bill"].path
    books.deliver(1, [A, B], [A, B])
    stack.close()
    prune(shop)
    assert (books.day().version, uploaded.exists()) == (2, True)


def test_a_prune_that_is_cut_off_at_any_step_loses_nothing(shop, monkeypatch, lazy_views):
    shop.reconcile([A], [A])
    shop.reconcile([A, B], [A])
    before, unlink, lake = shop.sql(OUTCOMES), Path.unlink, shop.root / "var/lake"

    def unlink_once(path, **options):
        if path.is_relative_to(lake) and next(steps):
            raise KeyboardInterrupt
        unlink(path, **options)

    monkeypatch.setattr(Path, "unlink", unlink_once)
    for cuts in count():  # noqa: B007
        steps = count()
        try:
            prune(shop)
            break
        except KeyboardInterrupt:
            assert findings(shop) == []
    assert (cuts > 5, shop.sql(OUTCOMES), len(stored(shop, "lake/raw/*/*"))) == (True, before, 2)


def test_a_backup_and_a_reader_keep_a_raw_file_that_is_compressed_under_them(
    shop, tmp_path, monkeypatch, lazy_views
):
    sha256 = shop.reconcile([A], [A]).snapshots["bill"].files[0].sha256
    lent, listing = Lake(shop.root / "var").lend_raw(sha256, tmp_path), backup._lake_files
    monkeypatch.setattr(backup, "_lake_files", lambda lake: (listing(lake), prune(shop))[0])
    made = backup.make(shop.root, tmp_path / "saved", noon(9))
    assert (made.findings, lent.read_bytes()) == ([], shop.file("bill").read_bytes())
    assert f"lake/raw/{sha256[:2]}/{sha256}.zst" in made.manifest.files


@pytest.mark.parametrize("damage", [lambda packed: packed[:-9], lambda packed: packed[::-1]])
def test_a_damaged_compressed_file_is_found_and_never_read_as_the_bill(shop, tmp_path, damage, lazy_views):
    shop.reconcile([A], [A])
    prune(shop)
    [packed] = stored(shop, "lake/raw/*/*")
    content = damage(packed.read_bytes())
    packed.unlink()
    packed.write_bytes(content)
    for [finding] in (findings(shop), backup.make(shop.root, tmp_path / "saved", noon(9)).findings):
        assert ("was altered" in finding, packed.name in finding) == (True, True)
    with pytest.raises(AlteredError):
        Lake(shop.root / "var").lend_raw(packed.stem, tmp_path)


def test_stale_caches_and_runs_that_nothing_names_go(store, shop, lazy_views):
    shop.reconcile([A], [A])
    with Run.start(shop.workspace, "idle"):
        var, indexes = shop.root / "var", stored(shop, "**/*.index")
    shutil.copy(index := min(indexes), index.with_name("id.other.index"))
    for name in ("cache/ids.other/contents.json", "locks/tmp1/recon.duckdb", "cache/ids.used/contents.json"):
        (var / name).parent.mkdir(parents=True)
        (var / name).touch()
    os.utime(var / name, (after(39)().timestamp(), 0))
    done = prune(shop)
    assert (done.caches.files, done.runs, stored(shop, "**/*.index")) == (3, 1, indexes)
    assert [path.name for path in var.glob("cache/*")] == ["ids.used"]
    with Control(var).engine.connect() as connection:
        assert set(connection.scalars(select(schema.runs.c.started_by))) == {"test", "prune"}


def test_the_command_says_what_it_does_and_leaves_an_altered_file(shop, recon, lazy_views):
    shop.reconcile([A, B], [A])
    command = "--workspace", shop.root, "prune", "--compress-after", 0
    assert "Would compress raw files: 0.0 MB in 2 files" in recon(*command, "--dry-run")[1]
    altered = min(stored(shop, "lake/raw/*/*"))
    altered.unlink()
    altered.write_text("other")
    code, done, _ = recon(*command, "--json")
    assert (code, done["compressed"]["files"], altered.read_text()) == (1, 1, "other")
    assert done["findings"] == [f"the archived file {altered} was altered; restore it from a backup"]
