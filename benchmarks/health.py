"""Time the health checks and a scrape of /metrics, in a store whose rows are copies of one real day's."""

import argparse
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, insert, select

from recon.demo import traffic, week
from recon.desk.desk import Desk
from recon.pipeline import health
from recon.pipeline.reconcile import reconcile
from recon.store.run import Run, utc_now
from recon.store.schema import days, matchings, tickets
from recon.store.workspace import Workspace
from recon.web import metrics

TICKET = {"seq": 0, "record": " " * 600, "category": "missing_local", "is_shortage": False, "is_open": True}


def fill(root: Path, scopes: int, length: int, open_tickets: int) -> Workspace:
    dates = [utc_now().date() - timedelta(length - number) for number in range(length)]
    sales = traffic.sales(dates[0], 10, refund_percent=0)
    traffic.write_wechat_bill(sales, root / "inbox" / "wechat" / f"{dates[0]:%Y%m%d}.csv")
    traffic.write_local_export(sales.head(9), week.wechat_export(root, dates[0]))
    block = week.scope_block("wechat", dates[0])
    (root / "recon.toml").write_text(block)
    with Run.start(Workspace.open(root), "benchmark") as run:
        reconcile(run, [(scope, dates[:1]) for scope in run.workspace.scopes.values()])
        (root / "recon.toml").write_text("".join(block.replace('"acme"', f'"m{n}"') for n in range(scopes)))
        workspace = Workspace.open(root)
        with run.control.writer.begin() as db:
            day = db.execute(select(days)).one()._asdict() | {"confirmed": 1}
            db.execute(delete(days))
            for key in workspace.scopes:
                own = [{"scope": key, "business_date": date} for date in dates]
                db.execute(insert(days), [day | row for row in own])
                db.execute(insert(matchings), [row | {"run_id": run.id, "record": ""} for row in own])
                for_each = range(open_tickets // scopes)
                rows = [
                    TICKET | own[n % length] | {"id": f"{key} {n}", "state": "confirmed"} for n in for_each
                ]
                if rows:
                    db.execute(insert(tickets), rows)
    return workspace


def best_of_three(what: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(3):
        started, used = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - started, time.process_time() - used))
    print(f"| {what} | {min(times)[0]:.2f} | {min(times)[1]:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"scopes": 500, "days": 90, "tickets": 1_000_000}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        workspace = fill(Path(folder), size.scopes, size.days, size.tickets)
        print(
            f"| {size.scopes:,} scopes, {size.days:,} days, {size.tickets:,} open tickets | seconds | CPU |"
        )
        print("|---|---|---|")
        best_of_three("the health checks", lambda: health.visit(workspace, utc_now))
        best_of_three("a scrape", lambda: metrics.render(Desk(Run(workspace, utc_now))))
