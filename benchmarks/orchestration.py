"""Dagster's side: a sensor tick with many scopes, and a backfill from the UI beside the CLI's.

python -m benchmarks.orchestration [--parts tick backfill] [--tick-scopes N] [--tick-days N] [--scopes N] …
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections import Counter
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import dagster as dg
from rich.console import Console
from rich.table import Table
from sqlalchemy import insert

from benchmarks import inputs
from recon.capture.feed import Feed, claims_digest
from recon.capture.folder import Folder, LocalShelf
from recon.demo import week
from recon.model.day import Day, dates
from recon.model.progress import silent
from recon.pipeline.reconcile import reconcile
from recon.store import horizon, schema
from recon.store.run import Run, utc_now
from recon.store.workspace import Workspace
from recon_assets.definitions import build
from resources.partitions import key_of
from tests.assets import service

YESTERDAY = utc_now().date() - timedelta(1)
TICKS = 3
_BLOCK = """
[[scope]]
{who}
channel = "wechat"
currency = "CNY"
timezone = "UTC"
start = {start}
sources.bill = {{ format = "table", path = "inbox/{folder}/bill/{{date}}*" }}
sources.local = {{ format = "table", path = "inbox/{folder}/local/{{date}}.csv" }}
"""
_HEADER = "id,order_id,channel_txn_id,amount,sub_account\n"

Row = tuple[str, str, str]


def tick(root: Path, scopes: int, days: int, *, is_shared: bool) -> Row:
    """Each tick has new definitions and so no warm cache, as the daemon's has once a minute."""
    span = dates(YESTERDAY - timedelta(days - 1), YESTERDAY)
    _write_history(root, [f"m{n}" for n in range(scopes)], span, is_shared=is_shared)
    time.sleep(2)  # A folder that has only just changed is not trusted to hold still.
    seconds, cursors = [], {}
    with dg.instance_for_test() as instance:
        workspace = Workspace.open(root)
        instance.add_dynamic_partitions("scope", list(workspace.scopes))
        for _ in range(1 + TICKS):
            defs, spent = build(root), [0.0, 0.0]
            given = {"instance_ref": instance.get_ref(), "definitions": defs, "resources": defs.resources}
            for sensor in defs.get_repository_def().sensor_defs:
                with dg.build_sensor_context(cursor=cursors.get(sensor.name), **given) as context:
                    started = time.perf_counter(), time.process_time()
                    result = sensor.evaluate_tick(context)
                    spent[0] += time.perf_counter() - started[0]
                    spent[1] += time.process_time() - started[1]
                if result.run_requests or result.asset_events:
                    raise SystemExit(f"{sensor.name} found something new")
                cursors[sensor.name] = result.cursor
            seconds.append(spent)
    shape = "on one bill" if is_shared else "with their own folders"
    what = (
        f"a tick of all sensors: {scopes:,} scopes {shape}, {days:,} days, window from {horizon.read(root)}"
    )
    wall, cpu = max(seconds[1:])
    return what, f"{wall:.2f} s ({cpu:.2f} s of CPU)", "under 2 s"


def _write_history(root: Path, names: list[str], span: list[date], *, is_shared: bool) -> None:
    """One day is really run, and its record is copied to the others with their own files' stamps."""
    merchants = ", ".join(f'{{ merchant = "{name}", sub_account = "{name}" }}' for name in names)
    blocks = {"all": f"merchants = [{merchants}]"} if is_shared else {n: f'merchant = "{n}"' for n in names}
    for number, folder in enumerate(blocks):
        for side in ("bill", "local"):
            (inbox := root / "inbox" / folder / side).mkdir(parents=True)
            for on in span:
                # Empty files take no room, and only the first is ever read.
                (inbox / f"{on}.csv").write_text(_HEADER if (on, number) == (span[0], 0) else "")
    text = (_BLOCK.format(who=who, start=span[0], folder=folder) for folder, who in blocks.items())
    (root / "recon.toml").write_text("".join(text))
    workspace = Workspace.open(root)
    shelf, stamps = LocalShelf(root), {}
    with Run.start(workspace, "dagster benchmark") as run:
        [model] = reconcile(run, [(next(iter(workspace.scopes.values())), span[:1])], progress=silent)
        assert model.matching, model.reason
        with run.control.writer.begin() as connection:
            for table in (schema.days, schema.scopes):
                connection.execute(table.delete())
        for scope in workspace.scopes.values():
            feeds, rows = [Feed(workspace, scope, side) for side in scope.sides], []
            matching = model.matching.but(claims=claims_digest(feeds, span[0]))
            stamps = stamps if is_shared else {}
            for on in span:
                if on not in stamps:
                    stamps[on] = [Folder(shelf, feed.source).look(on).stamps for feed in feeds]
                snapshots = {
                    feed.side: model.snapshots[feed.side].but(source=feed.key, stamps=seen)
                    for feed, seen in zip(feeds, stamps[on], strict=True)
                }
                rows.append(
                    _row(
                        run,
                        model.but(scope=scope.key, business_date=on, snapshots=snapshots, matching=matching),
                    )
                )
            with run.control.writer.begin() as connection:
                connection.execute(insert(schema.days), rows)
                connection.execute(insert(schema.scopes).values(scope=scope.key, generation=0))


def _row(run: Run, day: Day) -> dict[str, object]:
    """Of generation 0, as if the UI had been told of it long ago."""
    place = {"scope": day.scope, "business_date": day.business_date, "status": day.status}
    return place | {"dirty": False, "generation": 0, "run_id": run.id, "record": day.model_dump_json()}


def backfill(root: Path, scopes: int, days: int, rows: int) -> list[Row]:
    span = dates(YESTERDAY - timedelta(days - 1), YESTERDAY)
    keys = _write_days(root / "cli", scopes, span, rows)
    shutil.copytree(root / "cli", root / "ui")
    recon, started = [sys.executable, "-m", "recon"], time.perf_counter()
    ran = [*recon, "run", "--from", str(span[0]), "--to", str(span[-1]), "--json"]
    if (code := subprocess.call(ran, cwd=root / "cli", stdout=subprocess.DEVNULL)) != 3:
        raise SystemExit(f"recon run exited with {code}, in spite of the bad day")
    by_cli = time.perf_counter() - started
    with service.recon_up(recon, root / "ui") as ask:
        service.eventually(lambda: service.partition_stats(ask)["numPartitions"] >= len(keys))
        started = time.perf_counter()
        status = service.eventually(service.backfill(ask, keys), seconds=3600)
        by_ui = time.perf_counter() - started
        stats, runs = service.partition_stats(ask), Counter(service.run_statuses(ask))
    if (stats["numMaterialized"], stats["numFailed"]) != (len(keys) - 1, 1):
        raise SystemExit(f"the UI shows {stats} after {status}")
    return [
        (f"recon run: {scopes} scopes × {days} days of {rows:,} rows", f"{by_cli:.1f} s", ""),
        (f"the same from the UI, in {runs.total()} runs", f"{by_ui:.1f} s", ""),
        (
            f"UI ÷ CLI, with {len(keys) - 1:,} partitions done and 1 failed",
            f"{by_ui / by_cli:.2f}×",
            "at most 3×",
        ),
    ]


def _write_days(root: Path, scopes: int, span: list[date], rows: int) -> list[str]:
    """Returns their partitions. One bill is cut short. The files never come to rest for the sensor."""
    blocks = []
    for on in span:
        inputs.write_day(root / "model", on, rows)
    for number in range(scopes):
        shutil.copytree(root / "model", root / "inbox" / f"m{number}")
        block = week.scope_block("wechat", span[0]).replace('"inbox/', f'"inbox/m{number}/')
        block = block.replace('merchant = "acme"', f'merchant = "m{number}"')
        blocks.append(block.replace("\npath =", "\nquiet_seconds = 86400\npath ="))
    (root / "recon.toml").write_text("\n".join(blocks))
    bad = inputs.bill_path(root / "inbox" / "m0", span[len(span) // 2])
    bad.write_bytes(bad.read_bytes()[:-200])
    return [key_of(scope, on) for scope in Workspace.open(root).scopes for on in span]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["tick", "backfill"], default=["tick", "backfill"])
    for name, size in {"tick-scopes": 1000, "tick-days": 365, "scopes": 50, "days": 30, "rows": 1000}.items():
        parser.add_argument(f"--{name}", type=int, default=size)
    asked, results = parser.parse_args(), []
    for is_shared in (True, False) if "tick" in asked.parts else ():
        with TemporaryDirectory() as folder:
            results.append(tick(Path(folder), asked.tick_scopes, asked.tick_days, is_shared=is_shared))
    if "backfill" in asked.parts:
        with TemporaryDirectory() as folder:
            results += backfill(Path(folder), asked.scopes, asked.days, asked.rows)
    table = Table("what", "measured", "target")
    for row in results:
        table.add_row(*row)
    Console().print(table)


if __name__ == "__main__":
    main()
