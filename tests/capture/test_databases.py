import csv
import socket
import traceback
import tracemalloc
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from recon.capture.databases import mysql, open_snapshot
from recon.capture.databases import snapshot as snapshots
from recon.formats import table
from recon.formats.contract import Expected
from recon.model.errors import RefusedError, UnreachableError, UsageError
from recon.model.source import SqlSource
from recon.model.window import Window
from tests.servers import HOST, PASSWORD, free_port

BERLIN = "Europe/Berlin"
DAY = date(2026, 12, 1)
NOON = "2026-12-01 12:00:00"
IN_WINDOW = "paid_at >= :start AND paid_at < :end"
QUERY = f"SELECT * FROM payments WHERE {IN_WINDOW}"
UUID = "0b0e7a52-6f0c-4c55-9d3b-1f2a3b4c5d6e"


class Records:
    """A table `payments`, and what Recon makes of it."""

    def __init__(self, database, folder):
        self.database, self.file = database, folder / "records.csv"
        self.is_postgres = database.scheme == "postgresql"
        self.naive, self.zoned = (
            ("timestamp", "timestamptz") if self.is_postgres else ("datetime", "timestamp")
        )

    def create(self, columns="order_id varchar(40), amount decimal(18, 2)", rows=(("A", 1),), at=NOON):
        self.database.sql(f"CREATE TABLE payments ({columns}, paid_at {self.naive})")
        self.database.insert("payments", [(*row, at) for row in rows])

    def fill(self, rows):
        numbers = f"generate_series(1, {rows}) AS seq" if self.is_postgres else f"seq_1_to_{rows}"
        columns = f"seq AS id, concat('A', seq) AS order_id, CAST('{NOON}' AS {self.naive}) AS paid_at"
        self.database.sql(f"CREATE TABLE payments AS SELECT {columns} FROM {numbers}")

    def open(self, query=QUERY, watermark="SELECT max(paid_at) FROM payments", zone=BERLIN, sub=None, **more):
        source = SqlSource(**self.database.settings, query=query, watermark=watermark, **more)
        return open_snapshot(source, zone, sub)

    def export(self, query=QUERY, day=DAY, zone=BERLIN, **settings):
        with self.open(query, zone=zone, **settings) as snapshot:
            snapshot.export(Window(day, zone), self.file)
        return self.rows()

    def look_up(self, wanted, query=QUERY):
        with self.open(query) as snapshot:
            snapshot.look_up(wanted, self.file)
        return self.rows()

    def watermark(self, query):
        with self.open(watermark=query) as snapshot:
            return snapshot.watermark()

    def rows(self):
        with self.file.open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    def entries(self, zone=BERLIN):
        return pl.concat(table.read(self.file, Expected(currency="EUR", timezone=zone)))


@pytest.fixture
def records(database, tmp_path):
    return Records(database, tmp_path)


@pytest.fixture
def in_postgres(postgres, tmp_path):
    return Records(postgres, tmp_path)


@pytest.fixture
def in_mariadb(mariadb, tmp_path):
    return Records(mariadb, tmp_path)


def orders(rows):
    return sorted(row["order_id"] for row in rows)


def around(records, window):
    """A payment each half hour, from before the day until after it, with its time in every type."""
    times = f"zoned {records.zoned} NULL, naive {records.naive}, epoch bigint, day date"
    records.database.sql(f"CREATE TABLE payments (order_id varchar(20), amount int, {times})")
    moments = [window.start + timedelta(minutes=30 * n) for n in range(-6, 56)]
    rows = []
    for moment in moments:
        wall = moment.astimezone(ZoneInfo(window.timezone)).replace(tzinfo=None)
        rows.append(
            (f"{moment:%d%H%M}", 1, moment.replace(tzinfo=None), wall, int(moment.timestamp()), wall.date())
        )
    records.database.insert("payments", rows)
    return {f"{moment:%d%H%M}": moment for moment in moments if window.start <= moment < window.end}


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Asia/Kolkata", DAY, 24),
        (BERLIN, date(2026, 3, 29), 23),
        (BERLIN, date(2026, 10, 25), 25),
        ("America/Santiago", date(2026, 9, 5), 24),
        ("America/Santiago", date(2026, 9, 6), 23),
        ("America/Santiago", date(2026, 4, 4), 25),
    ],
)
def test_a_day_is_cut_in_the_scopes_zone_whatever_the_type_of_its_time(records, zone, day, hours):
    expected = around(records, Window(day, zone))
    assert len(expected) == 2 * hours
    for condition in (
        *(f"{name} >= :start AND p.{name} < :end" for name in ("naive", "day", "zoned")),
        "epoch * 1000 >= :start_epoch * 1000 AND epoch * 1000 < :end_epoch * 1000",
    ):
        query = f"SELECT order_id, amount, zoned AS occurred_at, naive FROM payments p WHERE {condition}"
        records.export(query, day, zone)
        assert dict(records.entries(zone).select("order_id", "occurred_at").rows()) == expected, condition


def test_when_the_clocks_change_mysql_is_not_left_to_guess_the_type_of_a_time(in_mariadb):
    day = date(2026, 10, 25)
    expected = sorted(around(in_mariadb, Window(day, BERLIN)))
    query = "SELECT order_id{} FROM payments WHERE zoned >= :start AND coalesce(zoned, zoned) < {}"
    assert orders(in_mariadb.export(query.format("", ":end"), day)) == expected
    assert orders(in_mariadb.export(query.format(", naive", "FROM_UNIXTIME(:end_epoch)"), day)) == expected
    with pytest.raises(UsageError, match="TIMESTAMP or a DATETIME"):
        in_mariadb.export(query.format(", naive", ":end"), day)


def test_cells_arrive_as_they_are_stored(records):
    notes = ['a,"b"\r\nc\\', "咖啡 ☕😀", "", None]
    rows = [(f"00{n}", "99999999999999.99", note, n == 0) for n, note in enumerate(notes)]
    records.create("order_id varchar(9), amount decimal(20, 4), note text, ok boolean", rows)
    assert [row["note"] for row in records.export()] == [note or "" for note in notes]
    assert [row["ok"] for row in records.rows()][:2] == (
        ["true", "false"] if records.is_postgres else ["1", "0"]
    )
    assert ['"",' in line for line in records.file.read_text().splitlines()[-2:]] == [True, False]
    assert records.entries().select("order_id", "amount").rows() == [(f"00{n}", 10**16 - 1) for n in range(4)]


def test_a_day_without_rows_is_a_header(records):
    records.create(at="2026-11-30 23:59:59")
    assert records.export() == []
    assert records.file.read_text() == "order_id,amount,paid_at\n"


def test_types_that_damage_ids_or_money_are_refused_where_they_are_read(records):
    single, binary = ("real", "bytea") if records.is_postgres else ("float", "varbinary(9)")
    columns = f"order_id text, amount double precision, single {single}, raw {binary}"
    records.create(columns, [("A", 1234567.89, 0.5, b"\xff\x00")])
    assert records.export()[0]["raw"].endswith("ff00")
    assert records.entries()["amount"].to_list() == [123456789]
    for mapped, cause in [
        ({"fee": "Single"}, "lose cents"),
        ({"id": "amount"}, "damage ids"),
        ({"id": "raw"}, "bytes"),
    ]:
        with pytest.raises(RefusedError, match=cause):
            records.export(columns=mapped)


def test_postgres_money_and_mysql_bits_are_plain_numbers(in_postgres, in_mariadb):
    in_postgres.create("amount money", [("1234.50",)])
    assert in_postgres.export()[0]["amount"] == "1234.50"
    in_mariadb.create("paid bit(1), flags bit(16)", [(1, 258), (None, 0)])
    assert [(row["paid"], row["flags"]) for row in in_mariadb.export()] == [("1", "258"), ("", "0")]


@pytest.mark.parametrize("ending", ["", ";", " -- it's :late;", "; /* :end */\n", ";\n-- done"])
def test_colons_percents_and_comments_in_a_query_stay_as_written(records, ending):
    records.create()
    own = (
        r"""$x$it's :a;$x$ || E'\'' || :start::date AS "50% :b" /* a /* :c */ ' */"""
        if records.is_postgres
        else """concat("it's :a;", '\\'', date(:start)) AS `50% :b` # ' :c\n"""
    )
    query = f"SELECT order_id, '%s 12:30 :end'';' AS a, {own} FROM payments WHERE 7 % 4 = 3 AND {IN_WINDOW}"
    expected = {"order_id": "A", "a": "%s 12:30 :end';", "50% :b": "it's :a;'2026-12-01"}
    assert records.export(query + ending) == [expected]
    assert orders(records.look_up({"order_id": ["A"]}, query + ending)) == ["A"]


def test_a_sub_account_is_a_value_and_never_sql(records):
    odd = "o'brien\\ :end %s"
    records.create("order_id text, shop text", [("A", odd), ("B", "other")])
    assert orders(records.export(f"{QUERY} AND shop = :sub_account", sub=odd)) == ["A"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT * FROM payments -- :start :end", "both ends"),
        ("SELECT * FROM payments WHERE paid_at >= :start", "both ends"),
        ("SELECT * FROM payments WHERE date(paid_at) = :date", "has :date.*date column"),
        ("SELECT * FROM payments WHERE date(paid_at) = date(:start) AND paid_at < :end", "equality"),
        (f"{QUERY} AND shop = :sub_account", "has :sub_account"),
        (f"{QUERY} LIMIT 1000", "limits its rows"),
        (f"{QUERY} AND note = 'open", "other half"),
        (f"{QUERY}) AS q UNION (SELECT 1", "other half"),
    ],
)
def test_a_query_that_cannot_give_whole_days_says_why(in_postgres, query, cause):
    with pytest.raises(UsageError, match=cause):
        in_postgres.export(query)


def test_a_query_that_writes_fails_and_changes_nothing(records):
    records.create()
    records.database.sql(
        "CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM payments; SELECT 1'"
        if records.is_postgres
        else "CREATE FUNCTION wipe() RETURNS int BEGIN DELETE FROM payments; RETURN 1; END"
    )
    for statement in (
        "DELETE FROM payments WHERE {} RETURNING paid_at",
        "SELECT paid_at FROM payments WHERE {}; DELETE FROM payments",
        "COMMIT; DELETE FROM payments WHERE {}",
        "WITH gone AS (DELETE FROM payments WHERE {} RETURNING paid_at) SELECT * FROM gone",
        "CREATE OR REPLACE TABLE payments AS SELECT 1 AS a FROM payments WHERE {}",
        "SELECT wipe() FROM payments WHERE {}",
    ):
        with pytest.raises((RefusedError, UsageError)):
            records.export(statement.format(IN_WINDOW))
        with pytest.raises((RefusedError, UsageError)):
            records.watermark(statement.format("TRUE"))
    assert records.database.sql("SELECT order_id FROM payments") == [("A",)]


def test_watermark_export_and_look_up_see_the_database_as_it_was_at_the_start(records):
    records.create()
    with records.open() as snapshot:
        records.database.insert("payments", [("B", 1, "2026-12-01 13:00:00")])
        assert snapshot.watermark() == datetime(2026, 12, 1, 11, tzinfo=UTC)
        snapshot.export(Window(DAY, BERLIN), records.file)
        assert orders(records.rows()) == ["A"]
        snapshot.look_up({"order_id": ["A", "B"]}, records.file)
        assert orders(records.rows()) == ["A"]


def test_a_watermark_is_a_time_a_date_or_a_unix_time(records):
    records.database.sql(f"CREATE TABLE beats (beat {records.zoned} NULL)")
    records.database.insert("beats", [("2026-06-30 22:00:00",)])
    for select in (
        "max(beat) FROM beats",
        "beat FROM beats ORDER BY beat DESC LIMIT 1;",
        f"CAST('2026-07-01 00:00:00' AS {records.naive})",
        "DATE '2026-07-01'",
        "'2026-06-30T22:00:00Z'",
        *("1782856800", "1782856800.000", "1782856800000", "1782856800000000"),
    ):
        assert records.watermark(f"SELECT {select}") == datetime(2026, 6, 30, 22, tzinfo=UTC), select
    assert abs(records.watermark("SELECT now()") - datetime.now(UTC)) < timedelta(minutes=5)
    for select in ("max(beat) FROM beats WHERE FALSE", "beat FROM beats WHERE FALSE", "0"):
        assert records.watermark(f"SELECT {select}") is None
    for select in (
        "42",
        "20261201093000",
        "'soon'",
        "now() AS a, now() AS b",
        "now() UNION ALL SELECT now()",
    ):
        with pytest.raises(RefusedError, match="watermark"):
            records.watermark(f"SELECT {select}")


def test_a_look_up_finds_exactly_its_values_on_any_date_in_columns_of_any_type(records, monkeypatch):
    monkeypatch.setattr(snapshots, "CHUNK_VALUES", 3)
    narrow = "" if records.is_postgres else "CHARACTER SET latin1"
    columns = f"order_id varchar(9) {narrow}, n int, big decimal(30), ref uuid, fixed char(9)"
    rows = [("A", 0, 0, None, None), ("b", 12, 10**28 + 1, UUID, "x'%s"), ("é", 13, 10**28, None, None)]
    records.create(columns, rows, at="2019-05-05 05:05:05")
    strays = ["a", "B", "12abc", "012", "1e1", "9" * 19, "9" * 70, "订单😀", "\0", "", "') OR ('1'='1"]
    for name, value in {
        "ORDER_ID": "b",
        "n": "12",
        "big": str(10**28 + 1),
        "ref": UUID,
        "fixed": "x'%s",
    }.items():
        assert orders(records.look_up({name: [*strays, value], "absent": ["A"]})) == ["b"], name
    assert orders(records.look_up({"order_id": {"A", "é"}, "n": ["12"], "ref": []})) == ["A", "b", "é"]
    assert records.look_up({"absent": ["A"]}) == []


def test_a_look_up_widens_unix_times_and_timestamps_too(records):
    expected = around(records, Window(date(2026, 7, 1), BERLIN))
    convert = "to_timestamp" if records.is_postgres else "FROM_UNIXTIME"
    for condition in (
        "zoned >= :start AND zoned < :end",
        f"zoned >= {convert}(:start_epoch) AND zoned < {convert}(:end_epoch)",
    ):
        query = (
            f"SELECT order_id, amount, zoned AS occurred_at FROM payments WHERE {condition} ORDER BY epoch"
        )
        records.look_up({"order_id": expected}, query)
        assert dict(records.entries().select("order_id", "occurred_at").rows()) == expected


def test_a_look_up_uses_the_tables_indexes(records):
    records.fill(20_000)
    for column in ("id", "order_id"):
        records.database.sql(f"CREATE INDEX by_{column} ON payments ({column})")
    records.database.sql("ANALYZE payments" if records.is_postgres else "ANALYZE TABLE payments")
    with records.open() as snapshot:
        asked = []
        snapshot._session.copy = lambda select, *_: asked.append(select)
        snapshot.look_up({"id": ["7", "x", "9" * 20], "order_id": ["A9", "订单"]}, records.file)
    for select, index in zip(asked, ["by_id", "by_order_id"], strict=True):
        [step, *_] = plan = records.database.sql(f"EXPLAIN {select}")
        assert index in str(plan) if records.is_postgres else step[5] == index


def test_a_large_day_is_streamed(records, monkeypatch):
    monkeypatch.setattr(mysql, "BATCH_ROWS", 500)
    records.fill(30_000)
    with records.open() as snapshot:
        tracemalloc.start()
        snapshot.export(Window(DAY, BERLIN), records.file)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert len({row["id"] for row in records.rows()}) == 30_000
    assert peak < 3_000_000


def test_bad_sql_is_refused_in_the_servers_words(records):
    records.create()
    with pytest.raises(RefusedError, match="mistyped"):
        records.export(QUERY.replace("*", "mistyped"))
    with pytest.raises(RefusedError, match="order_id"):
        records.export(QUERY.replace("*", "order_id, amount AS order_id"))


def test_a_slow_query_is_given_up(records):
    records.fill(3000)
    slow = "SELECT sum(a.id + b.id + c.id) AS n FROM payments a, payments b, payments c"
    with pytest.raises(UnreachableError, match="time"):
        records.export(f"{slow} WHERE a.paid_at >= :start AND a.paid_at < :end", timeout_seconds=0.3)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_connection_lost_among_the_rows_is_unreachable(records):
    records.fill(30_000)
    records.database.sql(
        "CREATE FUNCTION hang_up() RETURNS int LANGUAGE sql"
        " AS 'SELECT pg_terminate_backend(pg_backend_pid())::int'"
        if records.is_postgres
        else "CREATE FUNCTION hang_up() RETURNS int BEGIN KILL CONNECTION connection_id(); RETURN 1; END"
    )
    with pytest.raises(UnreachableError):
        records.export(QUERY.replace("*", "id, CASE WHEN id > 25000 THEN hang_up() END AS n"))


def test_a_failure_to_connect_says_whether_it_may_pass_and_keeps_the_password(records, monkeypatch):
    url, [variable] = records.database.url, records.database.settings.values()
    tls = "sslmode=require" if records.is_postgres else "ssl-mode=VERIFY_IDENTITY"
    for wrong, failure in {
        replace(records.database, port=free_port()).url: UnreachableError,
        replace(records.database, name="absent").url: RefusedError,
        url.replace(PASSWORD, f"x@[{PASSWORD}#%"): RefusedError,
        url.replace(PASSWORD, f"12/{PASSWORD}"): UsageError,
        url.replace(PASSWORD, f"12?{PASSWORD}"): UsageError,
        url.replace(records.database.scheme, "oracle"): UsageError,
        f"{url}?{tls}": RefusedError,
        f"{url}?ssl=true": (RefusedError, UsageError),
    }.items():
        monkeypatch.setenv(variable, wrong)
        with pytest.raises(failure, match=variable) as raised:
            records.export()
        assert PASSWORD not in "".join(traceback.format_exception(raised.value)) + repr(
            raised.value.__context__
        )


def test_a_password_may_hold_any_character(records, monkeypatch):
    user, password = records.database.name, "p@ss/wörd?#%密"
    if records.is_postgres:
        records.database.sql(f"CREATE USER {user} PASSWORD %s", [password])
    else:
        records.database.sql(f"CREATE USER {user}@'{HOST}' IDENTIFIED BY %s", [password])
    url = records.database.url.replace(f"recon:{PASSWORD}", f"{user}:{quote(password, safe='')}")
    monkeypatch.setenv(
        records.database.settings["url_env"], url.rpartition("/")[0] + "/postgres" * records.is_postgres
    )
    assert records.watermark("SELECT now()")


def test_mysql_trusts_only_the_certificate_that_the_url_names(in_mariadb, monkeypatch):
    url, [variable] = in_mariadb.database.url, in_mariadb.database.settings.values()
    [(certificate,)] = in_mariadb.database.sql("SELECT @@ssl_cert")
    authority = f"ssl-ca={certificate}"
    for options in ("ssl-mode=required", f"{authority}&ssl_mode=VERIFY_CA"):
        monkeypatch.setenv(variable, f"{url}?{options}")
        assert in_mariadb.watermark("SELECT now()")
    # The certificate is for another name.
    for options in (authority, "ssl-mode=VERIFY_CA"):
        monkeypatch.setenv(variable, f"{url}?{options}")
        with pytest.raises(RefusedError, match="certificate"):
            in_mariadb.watermark("SELECT now()")


def test_a_silent_server_is_unreachable(records, monkeypatch):
    monkeypatch.setattr(mysql, "CONNECT_SECONDS", 0.2)
    with socket.create_server((HOST, 0)) as silent:
        url = replace(records.database, port=silent.getsockname()[1]).url
        monkeypatch.setenv(
            records.database.settings["url_env"], url + "?connect_timeout=1" * records.is_postgres
        )
        with pytest.raises(UnreachableError):
            records.export()


def test_the_manuals_recipe_reads_a_column_that_holds_utc_without_a_zone(records):
    records.create(at="2026-11-30 23:30:00")
    records.database.insert("payments", [("B", 1, "2026-12-01 23:30:00")])
    result, bound = (
        ("paid_at AT TIME ZONE 'UTC'", ":{} AT TIME ZONE 'UTC'")
        if records.is_postgres
        else ("concat(paid_at, 'Z')", "TIMESTAMP '1970-01-01 00:00:00' + INTERVAL :{}_epoch SECOND")
    )
    window = f"paid_at >= {bound.format('start')} AND paid_at < {bound.format('end')}"
    records.export(f"SELECT order_id, amount, {result} AS occurred_at FROM payments WHERE {window}")
    assert records.entries()["occurred_at"].to_list() == [datetime(2026, 11, 30, 23, 30, tzinfo=UTC)]
