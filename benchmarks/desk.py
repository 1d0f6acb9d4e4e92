"""Time `recon work` as a whole process, beside what it cannot do without. See docs/speed.md."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import polars as pl

from recon.channels.merchant import Endpoint
from recon.demo import traffic, week
from recon.demo.shop import Shop
from recon.desk.desk import Desk
from recon.model.ticket import Evidence, Ticket
from recon.store.run import Run, utc_now
from recon.store.workspace import Workspace

DAY = date(2026, 12, 1)
SECRET = "whsec_YmVuY2htYXJrIHNlY3JldCBvbmx5"
ROWS_PER_DIFFERENCE = 25  # Under a flood's five percent.


def recon(root: Path, *arguments: object) -> tuple[float, object]:
    started = time.perf_counter()
    command = [sys.executable, "-m", "recon", *map(str, arguments), "--json"]
    done = subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=False)
    return time.perf_counter() - started, json.loads(done.stdout)


def lost_callbacks(root: Path, count: int, url: str, automatic: list[str]) -> pl.DataFrame:
    """Reconcile a day with that many, and return their records."""
    sales = traffic.sales(DAY, count * ROWS_PER_DIFFERENCE, refund_percent=0)
    status = pl.when(pl.col("n") % ROWS_PER_DIFFERENCE == 0).then(pl.lit("pending")).otherwise("status")
    traffic.write_wechat_bill(sales, root / "inbox" / "wechat" / f"{DAY:%Y%m%d}.csv")
    traffic.write_local_export(sales.with_columns(status=status), export := week.wechat_export(root, DAY))
    actions = f'[scope.actions]\nurl = "{url}"\nsecret_env = "SHOP_SECRET"\nautomatic = {automatic}\n'
    block = week.scope_block("wechat", DAY).replace("start =", f"end = {DAY}\nstart =")
    (root / "recon.toml").write_text(block + actions)
    recon(root, "run", "--date", DAY)
    return pl.read_csv(export, infer_schema=False).filter(status="pending")


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"expected {wanted}, but found {found}")


def report(what: str, seconds: float, baseline: str, unit: float) -> None:
    print(f"| {what} | {seconds:.2f} | {baseline} | {unit:.2f} | {seconds / unit:.1f} |", flush=True)


def time_intake(root: Path, count: int) -> None:
    lost_callbacks(root, count, "http://127.0.0.1:9", [])
    seconds, worked = recon(root, "work")
    expect(worked["tickets"], {"confirmed": count})
    report(
        f"{count:,} differences become tickets, with their proposals",
        seconds,
        "the next cycle",
        recon(root, "work")[0],
    )


def time_bookings(root: Path, count: int) -> None:
    shop = Shop(root / "shop.sqlite", SECRET)
    with shop.serving() as url:
        records = lost_callbacks(root, count, url, ["book_payment"])
        shop.add(records.to_dicts())
        seconds, worked = recon(root, "work")
        expect(worked["actions"], {"done": count})
        endpoint, started = Endpoint(url, "SHOP_SECRET", 10, utc_now), time.perf_counter()
        for record in records.to_dicts():
            endpoint.find(record["id"])
            endpoint.records(record["order_id"])
            endpoint.send(record["id"], record | {"action": "reverse_record"}, utc_now())
    report(f"{count:,} automatic bookings", seconds, "as many requests alone", time.perf_counter() - started)


def time_idle(root: Path, count: int) -> None:
    lost_callbacks(root, 1, "http://127.0.0.1:9", [])
    fresh = min(recon(root, "work")[0] for _ in range(5))
    now = datetime.now(UTC)
    with Run.start(Workspace.open(root), "benchmark") as run:
        for first in range(0, count, 50_000):
            with Desk(run).change() as journal:
                for number in range(first, min(first + 50_000, count)):
                    facts = {"business_date": DAY - timedelta(1 + number % 1000), "category": "missing_local"}
                    ticket = Ticket(
                        id=f"T{number:015x}",
                        scope="acme/wechat/CNY",
                        difference_id=f"{number:024x}",
                        state="closed",
                        evidence=Evidence(
                            **facts, kind="payment", amount=100, version=1, order_id=f"O{number}"
                        ),
                        opened_at=now,
                        due_at=now,
                        closed_at=now,
                        **facts,
                    )
                    journal.save(ticket, "closed", "made for the benchmark")
    aged = min(recon(root, "work")[0] for _ in range(5))
    report(f"a cycle with nothing due and {count:,} closed tickets", aged, "with none", fresh)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--closed", type=int, default=1_000_000)
    os.environ["SHOP_SECRET"] = SECRET
    print("| | seconds | baseline | seconds | ratio |\n|---|---|---|---|---|")
    for part, size in ((time_intake, 10_000), (time_bookings, 1000), (time_idle, parser.parse_args().closed)):
        with tempfile.TemporaryDirectory() as folder:
            part(Path(folder), size)
