"""A crowded workspace: many scopes and days, a million tickets, and one large day.

The large day and one scope's days are really run. The other scopes are that one's results under other
ids, each in files of its own, since running them all would take hours.
"""

import random
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from benchmarks import inputs
from recon.demo import traffic, week
from recon.desk import approvals, intake, queue, users
from recon.desk.desk import Desk
from recon.model.action import Action
from recon.model.day import Day, dates
from recon.model.ticket import Evidence, Ticket
from recon.pipeline.reconcile import reconcile
from recon.store import parquet, view_files
from recon.store.id_index import CASE_IDS, ENTRY_IDS
from recon.store.run import Run
from recon.store.workspace import Workspace

LAST = date(2026, 12, 29)
LARGE = "large/wechat/CNY"
ROWS_PER_DAY = 300
_ACTIONS = '[scope.actions]\nurl = "http://127.0.0.1:9"\nsecret_env = "SHOP_SECRET"\n'
_IDS = {*ENTRY_IDS, *CASE_IDS, "local_order_id", "local_txn_id"} - {"difference_id"}


def key_of(number: int) -> str:
    return f"shop{number // 5:03}/wechat{number % 5}/CNY"


def build(root: Path, scopes: int, days: int, tickets: int, large_rows: int) -> None:
    span = dates(LAST - timedelta(days - 1), LAST)
    root.mkdir(parents=True)
    blocks = [block_of(key_of(number), span[0], "small") for number in range(scopes - 1)]
    (root / "recon.toml").write_text("\n".join([*blocks, block_of(LARGE, LAST, "large")]))
    inputs.write_day(root / "large", LAST, large_rows)
    for day in span:
        write_small_day(root / "small", day)
    with Run.start(Workspace.open(root), "benchmark") as run:
        desk = Desk(run)
        real = reconcile(run, [(desk.scope(key_of(0)), span), (desk.scope(LARGE), [LAST])])[:-1]
        for path in (inputs.bill_path(root / "large", LAST), inputs.local_path(root / "large", LAST)):
            path.unlink()
        copy_days(run, real, scopes - 1)
        intake.sync(desk)
        _ask_for_approvals(desk)
        _add_closed_tickets(desk, tickets, span, scopes - 1)


def block_of(key: str, start: date, inbox: str) -> str:
    merchant, channel, _ = key.split("/")
    block = week.scope_block("wechat", start).replace('"inbox/', f'"{inbox}/').replace("acme", merchant)
    return block.replace('channel = "wechat"', f'channel = "{channel}"\nend = {LAST}') + _ACTIONS


def write_small_day(inbox: Path, day: date, rows: int = ROWS_PER_DAY) -> None:
    """With two differences, of sorts that change from day to day."""
    sales, n = traffic.sales(day, rows, refund_percent=0), pl.col("n")
    first, second = ((day.toordinal() + step) % 4 for step in (0, 1))
    is_faulty = n.is_in([first, second])
    status = pl.when(is_faulty & (n == 0)).then(pl.lit("closed")).otherwise("status")
    local = sales.with_columns(status=status, amount=pl.col("amount") + (is_faulty & (n == 1)))
    traffic.write_wechat_bill(sales.filter(~(is_faulty & (n == 2))), inputs.bill_path(inbox, day))
    traffic.write_local_export(local.filter(~(is_faulty & (n == 3))), inputs.local_path(inbox, day))


def copy_days(run: Run, real: list[Day], scopes: int) -> None:
    paths = [file.path for day in real for file in view_files.files_of(day)]
    frames = {path: parquet.scan(run.lake, path).collect() for path in paths}
    for number in range(1, scopes):
        copies = {}
        for day in real:
            record = day.but(scope=key_of(number)).model_dump_json()
            for path in [path for path in frames if path in record]:
                record = record.replace(path, copy := f"copies/{number}/{path}")
                (run.lake / copy).parent.mkdir(parents=True, exist_ok=True)
                renamed(frames[path], number).write_parquet(
                    run.lake / copy, compression="lz4", statistics=False
                )
            copies[day.business_date] = Day.model_validate_json(record)
        with run.control.writer.begin() as connection:
            run.amend_days(
                connection, key_of(number), copies, lambda day, copies=copies: copies[day.business_date]
            )


def renamed(rows: pl.DataFrame, number: int) -> pl.DataFrame:
    others = [rows[name] + f"-{number}" for name in _IDS & set(rows.columns)]
    if "difference_id" in rows.columns:
        others.append((f"{number:04x}" + rows["difference_id"].str.slice(4)).alias("difference_id"))
    return rows.with_columns(others)


def _ask_for_approvals(desk: Desk) -> None:
    clerk = users.authenticate(desk, users.add(desk, "benchmark", "clerk", "operator"))
    with desk.reading() as reader:
        proposed = reader.find(Action, state="proposed", scope=LARGE, limit=200)
    approvals.request(desk, clerk, [action.id for action in proposed], "made for the benchmark")


def _add_closed_tickets(desk: Desk, total: int, span: list[date], scopes: int) -> None:
    count = total - sum(map(len, queue.batches(desk, queue.Filter())))
    chance, now = random.Random(0), desk.now
    for first in range(0, count, 50_000):
        with desk.change() as journal:
            for number in range(first, min(first + 50_000, count)):
                category = chance.choice(("missing_local", "missing_channel", "local_unpaid", "fee_mismatch"))
                facts = {"business_date": span[number * len(span) // count], "category": category}
                ids = {"order_id": f"O{number}", "channel_txn_id": f"42{number:026}"}
                difference_id = f"{chance.getrandbits(96):024x}"
                ticket = Ticket(
                    id=f"T{difference_id[:15]}",
                    scope=key_of(chance.randrange(scopes)),
                    difference_id=difference_id,
                    state="closed",
                    evidence=Evidence(
                        **facts, **ids, kind="payment", amount=chance.randrange(10**5), version=1
                    ),
                    opened_at=now,
                    due_at=now,
                    closed_at=now,
                    resolution=chance.choice(("data", "data", "automatic", "manual")),
                    **facts,
                )
                journal.save(ticket, "closed", "made for the benchmark")
