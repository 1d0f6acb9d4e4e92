import sys

import duckdb

from resources.partitions import key_of
from tests.assets.service import eventually, matched_partitions, recon_up
from tests.shop import SCOPE, day, pay

BACKFILL = """
mutation($days: [String!]!) {
  launchPartitionBackfill(backfillParams: {
    partitionNames: $days,
    assetSelection: [
      {path: ["raw_capture"]}, {path: ["completeness"]}, {path: ["matching"]}, {path: ["summaries"]}
    ]
  }) { ... on LaunchBackfillSuccess { backfillId } }
}
"""
STATUS = """
query($id: String!) { partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } } }
"""
RUNS = "{ runsOrError { ... on Runs { results { jobName status } } } }"


def test_the_daemon_matches_a_dropped_bill_and_a_backfill_while_an_analyst_stays_connected(shop):
    shop.configure(bill_format="wechat_trade", bill="quiet_seconds = 1", local="quiet_seconds = 1")
    shop.reconcile([pay("A")], [pay("A")], on=1)
    analyst = duckdb.connect(shop.root / "var/recon.duckdb", read_only=True)
    with analyst, recon_up([sys.executable, "-m", "recon"], shop.root) as ask:
        shop.deliver(2, [pay("B")], [pay("B")])
        eventually(lambda: matched_partitions(ask) == 2)
        assert shop.sql("select status from days") == [("matched",)] * 2
        assert analyst.sql("select count(*) from matches").fetchall() == [(1,)]

        days = [key_of(SCOPE, day(on)) for on in (1, 2, 3)]
        backfill = ask(BACKFILL, days=days)["launchPartitionBackfill"]["backfillId"]
        eventually(
            lambda: ask(STATUS, id=backfill)["partitionBackfillOrError"]["status"].startswith("COMPLETED")
        )
        runs = ask(RUNS)["runsOrError"]["results"]
        assert [run["status"] for run in runs if run["jobName"] != "work"] == ["SUCCESS"] * 2
        assert matched_partitions(ask) == 2
