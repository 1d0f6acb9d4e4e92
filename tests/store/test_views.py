import subprocess
import sys
from decimal import Decimal

import duckdb

from tests.shop import Shop, pay, refund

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
