import sys

import duckdb

from recon.store.lake import write_durably
from resources.partitions import key_of
from tests.assets.service import (
    backfill,
    events_in,
    eventually,
    matched_partitions,
    partition_stats,
    recon_up,
    run_statuses,
)
from tests.shop import SCOPE, day, pay


def test_the_daemon_matches_a_dropped_bill_and_a_backfill_while_an_analyst_stays_connected(shop, monkeypatch):
    monkeypatch.setenv("RECON_LOG", "")
    shop.configure(bill_format="wechat_trade", bill="quiet_seconds = 1", local="quiet_seconds = 1")
    shop.reconcile([pay("A")], [pay("A")], on=1)
    analyst = duckdb.connect(shop.root / "var/recon.duckdb", read_only=True)
    shop.deliver(4, [pay("B")], [pay("B")])
    with analyst, recon_up([sys.executable, "-m", "recon"], shop.root, "--no-serve") as ask:
        partitions = eventually(lambda: partition_stats(ask)["numPartitions"])
        write_durably(shop.root / "recon.toml", shop.text.replace(str(day(1)), str(day(0))))
        backfill(ask, [key_of(SCOPE, day(on)) for on in (1, 2)])
        eventually(lambda: run_statuses(ask) == ["FAILURE", "SUCCESS"])
        assert (matched_partitions(ask), partition_stats(ask)["numFailed"]) == (2, 1)
        assert shop.sql("select status from days order by all") == [("matched",), ("matched",), ("waiting",)]
        assert analyst.sql("select count(*) from matches").fetchall() == [(1,)]

        # The UI follows the window by itself.
        eventually(lambda: partition_stats(ask)["numPartitions"] > partitions)
    assert "stage" in events_in(*(shop.root / "var/dagster").glob("*.log"))
