"""Both databases keep the same promises, and each belongs to one workspace."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC
from threading import Barrier

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import func, insert, select, text, update

from recon.model.errors import UsageError
from recon.store import database, schema
from recon.store.control import Control
from recon.store.schema import beats, scopes
from tests.servers import HOST, PASSWORD, free_port
from tests.shop import day, noon

URL = database.URL_VARIABLE


@pytest.fixture
def control(store, tmp_path):
    return Control(tmp_path / "var")


def files(var):
    return {path: path.read_bytes() for path in var.rglob("*") if path.is_file() and "-shm" not in path.name}


def test_any_text_number_and_time_comes_back_as_it_was_and_text_sorts_by_its_bytes(control):
    names = [
        "B",
        "a",
        "_",
        "a-b",
        "ab",
        "a\0",
        "a\0b",
        "a\1",
        "a\1\1",
        "a\1\2",
        "a\2",
        "é",
        "账",
        "%s :x",
        "",
    ]
    with control.writer.begin() as connection:
        connection.execute(insert(scopes), [{"scope": name, "generation": 2**58 + 1} for name in names])
        connection.execute(insert(beats).values(name="desk", at=noon(1)))
    assert list(control.generations()) == sorted(names)
    with control.engine.connect() as connection:
        total = connection.scalar(select(func.sum(scopes.c.generation)))
        at = connection.scalar(select(beats.c.at).where(beats.c.at <= noon(1).astimezone(UTC)))
    assert (total, type(total), at, at.tzinfo) == (len(names) * (2**58 + 1), int, noon(1), UTC)


def test_writers_take_turns_while_each_reader_keeps_its_snapshot(control):
    threads, generation = 40, select(scopes.c.generation)
    with control.writer.begin() as connection:
        connection.execute(insert(scopes).values(scope="x", generation=0))
    all_have_read = Barrier(threads)

    def count(_):
        with control.engine.connect() as reader:
            before = reader.scalar(generation)
            all_have_read.wait(60)
            with control.writer.begin() as writer:
                writer.execute(update(scopes).values(generation=writer.scalar(generation) + 1))
            return before, reader.scalar(generation)

    with ThreadPoolExecutor(threads) as pool:
        assert set(pool.map(count, range(threads))) == {(0, 0)}
    assert control.generations() == {"x": threads}


def test_the_migrations_make_the_tables_that_a_new_store_has(control):
    with control.writer.connect() as connection:
        schema.metadata.drop_all(connection)
        connection.execute(text("drop table alembic_version"))
        database.migrate(connection)
        options = {"compare_server_default": True, "include_name": lambda name, *_: name != "events"}
        context = MigrationContext.configure(connection, opts=options)
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, schema.metadata) == []


@pytest.mark.parametrize("command", [("run", "--date", day(1)), ("work",)], ids=["run", "work"])
def test_a_store_from_a_newer_recon_is_refused_untouched(store, shop, recon, stack, command):
    control = Control(var := shop.root / "var")

    def stamp(revision):
        with control.writer.begin() as connection:
            connection.execute(text("update alembic_version set version_num = :it"), {"it": revision})

    stack.callback(stamp, schema.REVISION)
    stamp("9999")
    for cause in ("written by a newer Recon", "stored format 99"):
        before = files(var)
        code, _, message = recon("--workspace", shop.root, *command)
        assert (code, cause in message, files(var)) == (2, True, before)
        (var / "format_version").write_text("99\n")
    with control.engine.connect() as connection:
        assert not connection.scalar(select(schema.runs))


def test_a_forgotten_or_wrong_url_never_starts_an_empty_store(on_postgres, postgres, tmp_path, monkeypatch):
    def refusal(name, url):
        monkeypatch.setenv(URL, url)
        before = files(tmp_path)
        with pytest.raises(UsageError) as error:
            Control(tmp_path / name)
        assert files(tmp_path) == before
        return str(error.value)

    Control(tmp_path / "served")
    monkeypatch.delenv(URL)
    Control(tmp_path / "embedded")
    assert f"set {URL}" in refusal("served", "")
    assert "is empty" in refusal("served", postgres.url)
    assert "belongs to another workspace" in refusal("unmounted", on_postgres.url)
    assert "`recon backup` and `recon restore`" in refusal("embedded", postgres.url)
    (tmp_path / "embedded" / database.FILE).unlink()
    assert "is missing" in refusal("embedded", "")
    assert postgres.sql("select 1 from pg_namespace where nspname = 'recon'") == []


def test_a_login_needs_only_to_own_its_database_and_leaves_dagsters_tables_alone(
    postgres, shop, monkeypatch, lazy_views
):
    postgres.sql(f"create user {postgres.name} password '{PASSWORD}'")
    postgres.sql(f"alter database {postgres.name} owner to {postgres.name}")
    postgres.sql("create table runs (id int); create table alembic_version as select 'z' as version_num")
    monkeypatch.setenv(URL, postgres.url.replace("//recon:", f"//{postgres.name}:"))
    assert shop.statuses() == ["waiting"]


def test_a_store_whose_maker_died_just_after_its_commit_is_taken_up(control):
    (control.var / "store").rename(control.var / "store.new")
    assert Control(control.var).days() == []
    assert (control.var / "store").exists()


def test_no_message_shows_the_password(on_postgres, shop, recon, monkeypatch):
    for url, exit_code in {
        on_postgres.url.replace("//recon:", "//nobody:"): 4,
        f"postgresql://recon:{PASSWORD}@{HOST}:{free_port()}/x": 4,
        on_postgres.url.replace(PASSWORD, f"x@{PASSWORD}"): 2,
        f"postgresql://recon:{PASSWORD}": 2,
        on_postgres.url.replace("postgresql", "mysql"): 2,
    }.items():
        monkeypatch.setenv(URL, url)
        code, _, message = recon("--workspace", shop.root, "status")
        assert (code, message.count("\n"), URL in message, PASSWORD in message) == (exit_code, 1, True, False)
