import re
import shutil
import subprocess
import sys
from decimal import Decimal

import duckdb

from recon.store import view_files, views
from recon.store.control import Control
from tests.shop import Shop, day, pay, refund

VIEWS = [
    "actions",
    "ageing",
    "changes",
    "days",
    "differences",
    "entries",
    "fee_claims",
    "matches",
    "open_items",
    "outcomes",
    "resolutions",
    "root_causes",
    "state_changes",
    "tickets",
]
A = pay("A")


def ask_elsewhere(shop, query):
    program = (
        "import duckdb, sys; print(duckdb.connect(sys.argv[1], read_only=True).sql(sys.argv[2]).fetchall())"
    )
    return subprocess.check_output(
        [sys.executable, "-c", program, shop.root / "var/recon.duckdb", query], cwd="/", text=True
    ).strip()


def test_after_any_run_every_view_exists_and_starts_with_the_day(shop):
    shop.run(1, 2)
    with duckdb.connect(shop.root / "var/recon.duckdb", read_only=True) as db:
        assert [name for (name,) in db.sql("show tables").fetchall()] == VIEWS
        for view in VIEWS:
            rows = db.sql(f"from {view}")
            assert rows.columns[:4] == ["merchant", "channel", "currency", "business_date"]
            assert len(rows.fetchall()) == (2 if view in ("days", "open_items") else 0)
            amounts = {name for name in rows.columns if name.endswith(("amount", "fee", "remainder"))}
            assert {f"{name}_major" for name in amounts} <= set(rows.columns)


def test_rows_and_pairs_lead_back_to_their_lines(wechat_shop):
    rows = [A, refund("R", "O-A", "R1", "2.50")]
    wechat_shop.reconcile(rows, [*rows[::-1], pay("X", status="failed")])
    assert wechat_shop.sql(
        "select channel_line, local_line, pass, channel_amount_major from matches order by 1"
    ) == [
        (2, 3, 1, Decimal("10.00")),
        (3, 2, 1, Decimal("-2.50")),
    ]
    assert wechat_shop.sql("select channel_amount, local_amount, local_rows from days") == [(750, 750, 3)]
    assert wechat_shop.sql("select file, line, outcome from outcomes where status = 'failed'") == [
        ("inbox/local/2026-12-01.csv", 4, "unsettled")
    ]


def test_an_open_connection_blocks_no_run_and_keeps_its_snapshot(shop):
    shop.reconcile([A], [])
    with duckdb.connect(shop.root / "var/recon.duckdb", read_only=True) as analyst:
        shop.reconcile([A], [A])
        assert analyst.sql("select state from differences").fetchall() == [("pending",)]
        assert analyst.sql("select count(*) from entries").fetchall() == [(1,)]
        assert ask_elsewhere(shop, "select state from differences") == "[('cleared',)]"


def test_views_follow_a_workspace_to_a_folder_with_an_awkward_name(shop):
    shop.reconcile([A, A], [A])
    shop.root = shop.root.rename(shop.root.with_name("o'brien [2026]* 账=1"))
    shop.reconcile([], [], on=2)
    assert ask_elsewhere(shop, "select count(*) from outcomes") == "[(3,)]"


def test_a_client_that_wrote_to_the_views_does_no_harm(shop):
    shop.reconcile([A], [A])
    program = (
        "import duckdb, os, sys; db = duckdb.connect(sys.argv[1]); db.sql('drop view days'); os._exit(0)"
    )
    subprocess.check_call([sys.executable, "-c", program, shop.root / "var/recon.duckdb"])
    assert shop.sql("select matched from days") == [(1,)]


def test_a_merchant_named_by_a_number_stays_text(tmp_path):
    shop = Shop(tmp_path)
    config = tmp_path / "recon.toml"
    config.write_text(config.read_text().replace('"acme"', '"007"'))
    shop.reconcile([A], [A])
    assert shop.sql("select distinct merchant from entries") == [("007",)]


def test_a_query_for_one_day_opens_only_its_files_and_gives_the_whole_views_rows(shop, monkeypatch):
    monkeypatch.setattr(view_files, "FILES_PER_RUN", 3)
    (shop.root / "recon.toml").write_text(shop.text + shop.text.replace('"acme"', '"other"'))
    for n in range(1, 5):  # Each day has a twin, a lone row, and a pair that crosses midnight.
        shop.deliver(n, [pay(f"T{n}"), pay(f"X{n}"), pay(f"M{n}")], [pay(f"T{n}"), pay(f"M{n + 1}")])
    shop.run(1, 2, 3, 4)
    with views.connect(Control(shop.root / "var")) as db:
        for view in ("entries", "differences", "matches", "outcomes"):
            whole, opened = db.execute(f"from {view} order by all").fetchall(), []
            for merchants, also in ((("acme", "other"), ""), (("acme",), "and merchant = 'acme'")):
                query = f"from {view} where business_date = '{day(2)}' {also} order by all"
                rows = [row for row in whole if row[0] in merchants and row[3] == day(2)]
                assert db.execute(query).fetchall() == rows != []
                [(_, plan)] = db.execute(f"explain (analyze, format json) {query}").fetchall()
                opened.append([int(n) for n in re.findall(r'Total Files Read": "(\d+)', plan)])
            # A day's rulings cite its own cases and the next day's.
            assert max(opened[1]) <= 2, view
            assert sum(opened[0]) == 2 * sum(opened[1]), view
        assert db.execute("select count(*) from outcomes").fetchall() == [(40,)]


def test_a_refresh_takes_only_the_changed_days_and_gives_what_a_new_file_would(shop, monkeypatch):
    def contents():
        with views.connect(Control(shop.root / "var")) as db:
            return [db.execute(f"from {view} order by all").fetchall() for view in VIEWS]

    shop.configure(rules="lookback_days = 2")
    shop.deliver(9, [pay("FAR")], [pay("FAR")])
    shop.deliver(1, [A, A, pay("M")], [A])
    shop.run(1, 9)
    read, files_of = set(), view_files.files_of
    monkeypatch.setattr(view_files, "files_of", lambda day: read.add(day.business_date) or files_of(day))
    shop.reconcile([pay("K", amount="1.005", currency="KWD")], [pay("M")], on=2)
    shop.reconcile([A], [A])
    assert read == {day(1), day(2)}
    assert shop.sql("select amount_major from entries where row_currency = 'KWD'") == [(Decimal("1.005"),)]
    updated = contents()
    shutil.rmtree(shop.root / "var/views")
    assert contents() == updated


def test_views_forget_what_a_database_that_was_put_back_never_had(shop):
    shop.reconcile([A], [A])
    earlier = (database := shop.root / "var/control.sqlite").read_bytes()
    shop.reconcile([], [], on=2)
    database.write_bytes(earlier)
    for n in (3, 4):
        shop.deliver(n, [], [])
    shop.run(3, 4)
    assert shop.sql("select business_date from days") == [(day(n),) for n in (1, 3, 4)]
