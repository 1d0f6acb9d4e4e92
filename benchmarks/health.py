"""Time the health checks and a scrape of /metrics, in a store whose rows are copies of one real day's."""

import argparse
import tempfile
from datetime import timedelta
from pathlib import Path

from sqlalchemy import delete, insert, select

from benchmarks.analyst import best_of_three
from recon.demo import traffic, week
from recon.desk import intake
from recon.desk.desk import Desk
from recon.pipeline import health
from recon.pipeline.reconcile import reconcile
from recon.store.run import Run, utc_now
from recon.store.schema import days, matchings, tickets
from recon.store.workspace import Workspace
from recon.web import metrics


def fill(root: Path, scopes: int, length: int, open_tickets: int) -> Workspace:
    dates = [utc_now().date() - timedelta(length - number) for number in range(length)]
    sales = traffic.sales(dates[0], 10, refund_percent=0)
    traffic.write_wechat_bill(sales, root / "inbox" / "wechat" / f"{dates[0]:%Y%m%d}.csv")
    traffic.write_local_export(sales.head(9), week.wechat_export(root, dates[0]))
    block = week.scope_block("wechat", dates[0])
    (root / "recon.toml").write_text(block)
    with Run.start(Workspace.open(root), "benchmark") as run:
        reconcile(run, [(scope, dates[:1]) for scope in run.workspace.scopes.values()])
        intake.sync(Desk(run))
        (root / "recon.toml").write_text("".join(block.replace('"acme"', f'"m{n}"') for n in range(scopes)))
        workspace = Workspace.open(root)
        with run.control.writer.begin() as db:
            day = db.execute(select(days)).one()._asdict() | {"confirmed": 1}
            ticket = db.execute(select(tickets)).one()._asdict() | {"state": "confirmed"}
            for table in (days, tickets):
                db.execute(delete(table))
            for key in workspace.scopes:
                own = [{"scope": key, "business_date": date} for date in dates]
                db.execute(insert(days), [day | row for row in own])
                db.execute(insert(matchings), [row | {"run_id": run.id, "record": ""} for row in own])
                rows = [
                    ticket | own[n % length] | {"id": f"{key} {n}"} for n in range(open_tickets // scopes)
                ]
                if rows:
                    db.execute(insert(tickets), rows)
    return workspace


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
        for what, work in {
            "the health checks": lambda: health.visit(workspace, utc_now),
            "a scrape": lambda: metrics.render(Desk(Run(workspace, utc_now))),
        }.items():
            seconds, cpu = best_of_three(work)
            print(f"| {what} | {seconds:.2f} | {cpu:.2f} |", flush=True)
