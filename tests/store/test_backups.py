"""A backup is whole, private and checked, and goes from either database to the other."""

import json
import stat
from contextlib import closing

import pytest
from sqlalchemy import insert, select

from recon.channels import events as posted
from recon.store import backup, database, schema
from recon.store.control import Control
from recon.store.events import Events
from tests.realtime.feed import success
from tests.shop import SCOPE, Shop, day, noon, pay

A, B = pay("A"), pay("B")
OUTCOMES = "select business_date, channel_txn_id, outcome from outcomes order by all"


def tables(root):
    kept = [table for table in backup.KEPT_TABLES if table is not schema.restores]
    with Control(root / "var").engine.connect() as connection:
        return {table.name: set(connection.execute(select(table))) for table in kept}


def post(shop):
    with closing(Events(shop.root / "var")) as events:
        scopes = {"CNY": shop.workspace.scopes[SCOPE]}
        return events.add(posted.read(json.dumps(success()).encode(), scopes, noon(1)), noon(1))


@pytest.fixture
def saved(shop, recon, tmp_path, lazy_views):
    shop.reconcile([A, B], [A])
    assert recon("--workspace", shop.root, "backup", tmp_path / "saved")[0] == 0
    return tmp_path / "saved"


def test_a_workspace_goes_to_postgresql_and_back_and_works_on(
    on_postgres, shop, recon, tmp_path, monkeypatch
):
    monkeypatch.delenv(database.URL_VARIABLE)
    shop.reconcile([A, B], [A])
    post(shop)
    for on, url in enumerate([on_postgres.url, ""], 2):
        with Control(shop.root / "var").writer.begin() as connection:
            connection.execute(
                insert(schema.sessions).values(key_sha256="k", user_id="u", expires_at=noon(9))
            )
            connection.execute(insert(schema.causes).values(key=f"\0\1{on}", is_told=True, record=""))
        before = tables(shop.root), shop.sql(OUTCOMES)
        saved, new = tmp_path / f"backup {on}", tmp_path / f"new {on}"
        assert recon("--workspace", shop.root, "backup", saved)[0] == 0
        monkeypatch.setenv(database.URL_VARIABLE, url)
        assert recon("--workspace", new, "restore", saved)[0] == 0
        (shop.root / "inbox").rename(new / "inbox")
        shop.root.rename(tmp_path / f"old {on}")
        shop.root = new
        assert (new / "var/recon.duckdb").exists()
        assert (tables(new), shop.sql(OUTCOMES), post(shop)) == (*before, 0)
        with Control(new / "var").engine.connect() as connection:
            assert not connection.scalar(select(schema.sessions))
        assert shop.reconcile([], [B], on).status == "matched"
    assert shop.open() == []


def test_a_workspace_that_is_moved_keeps_its_days_and_its_views(store, shop):
    days, outcomes = [shop.reconcile([A, B], [A])], shop.sql(OUTCOMES)
    shop.root = shop.root.rename(shop.root.with_name("moved"))
    assert (shop.sql(OUTCOMES), shop.run()) == (outcomes, days)


def test_what_runs_publish_during_a_backup_is_not_half_in_it(store, shop, tmp_path, monkeypatch, lazy_views):
    shop.reconcile([A, B], [A])
    before, copy_rows = tables(shop.root), backup.copy_rows

    def copy_around_a_run(source, target, wanted):
        copy_rows(source, target, wanted[:3])
        if wanted[3:]:
            shop.reconcile([], [B], on=2)
        copy_rows(source, target, wanted[3:])

    monkeypatch.setattr(backup, "copy_rows", copy_around_a_run)
    assert backup.make(shop.root, tmp_path / "saved", noon(3)).findings == []
    with backup.tables_in(tmp_path / "saved" / backup.TABLES) as connection:
        assert {
            name: set(connection.execute(select(schema.metadata.tables[name]))) for name in before
        } == before


def test_a_backup_is_private_links_what_it_can_and_tells_of_lost_files(shop, saved, recon, tmp_path):
    [lost] = (shop.root / "var/lake/matchings").rglob("twins*")
    altered = next((shop.root / "var/lake/raw").glob("*/*"))
    lost.unlink()
    altered.unlink()
    altered.write_text("other")
    code, made, _ = recon("--workspace", shop.root, "backup", tmp_path / "next", "--link-to", saved, "--json")
    names = [path.relative_to(shop.root) for path in (lost, altered)]
    assert (code, made["findings"]) == (1, [f"{names[0]} is missing", f"{names[1]} was altered"])
    paths = [tmp_path / "next", *(tmp_path / "next").rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o700, 0o400}
    assert sum(path.is_file() and path.stat().st_nlink == 2 for path in paths) == made["linked"]
    assert made["linked"] == made["files"] - len([backup.TABLES, altered])
    assert not [path for path in paths if path.suffix in (".index", ".duckdb")]
    assert recon("restore", tmp_path / "next", "--check")[0] == 0


def test_nothing_is_overwritten_and_a_bad_backup_leaves_nothing(shop, saved, recon, tmp_path):
    def refusal(root, *arguments):
        code, _, message = recon("--workspace", root, *arguments)
        assert code in (2, 4)
        return message

    def rewrite(path, change):
        path.chmod(0o600)
        path.write_bytes(change(path.read_bytes()))

    before, new, manifest = tables(shop.root), tmp_path / "new", saved / backup.MANIFEST
    assert "not empty" in refusal(shop.root, "backup", saved)
    assert "inside" in refusal(shop.root, "backup", shop.root / "var/lake/copy")
    assert "no store" in refusal(Shop(tmp_path / "unused").root, "backup", new)
    assert "not empty" in refusal(shop.root, "restore", saved)
    rewrite(damaged := next(saved.rglob("*.parquet")), lambda content: content[::-1])
    assert f"{damaged} has changed" in refusal(new, "restore", saved)
    damaged.unlink()
    assert f"{damaged} is missing" in refusal(new, "restore", saved, "--check")
    rewrite(manifest, lambda content: content.replace(b'"config/', b'"../'))
    assert "does not list" in refusal(new, "restore", saved)
    rewrite(manifest, lambda content: content.replace(b'"revision":"0', b'"revision":"9'))
    assert "newer Recon" in refusal(new, "restore", saved)
    manifest.unlink()
    assert "not a finished backup" in refusal(new, "restore", saved)
    assert (tables(shop.root), list(new.rglob("*"))) == (before, [new / "var"])

    (new / "var/lake").mkdir()
    assert "was cut short" in refusal(Shop(new).root, "run", "--date", day(1))


def test_a_database_that_is_in_use_is_not_restored_into(saved, recon, tmp_path, request):
    request.getfixturevalue("on_postgres")
    Control(tmp_path / "first")
    code, _, message = recon("--workspace", tmp_path / "new", "restore", saved)
    assert (code, "belongs to another workspace" in message) == (2, True)
