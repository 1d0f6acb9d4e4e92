"""The benchmark's days: 5% refunds, a shuffled local side, and one row in a thousand different."""

from datetime import date
from pathlib import Path

import polars as pl

from recon.demo import traffic, week

_FAULT = traffic.scatter(9) % 4000
LOST, UNBILLED, AMOUNT, FEE = (n == _FAULT for n in range(4))


def write_day(inbox: Path, day: date, rows: int, shape: str = "usual") -> int:
    """Write both files, and return how many differences they hold."""
    sales = traffic.sales(day, rows)
    is_off = AMOUNT | (shape == "all_different")
    local = sales.filter(~LOST).with_columns(amount=pl.col("amount") + is_off, fee=pl.col("fee") + FEE)
    if shape == "no_channel_ids":
        local = local.with_columns(channel_txn_id=None)
    traffic.write_wechat_bill(sales.filter(~UNBILLED), bill_path(inbox, day))
    traffic.write_local_export(local.sort(traffic.scatter(7)), local_path(inbox, day))
    return sales.select((LOST | UNBILLED | is_off | FEE).sum()).collect().item()


def bill_path(inbox: Path, day: date) -> Path:
    return inbox / "wechat" / f"{day:%Y%m%d}.csv"


def local_path(inbox: Path, day: date) -> Path:
    return inbox / "local" / f"{day}.csv"


def write_config(root: Path, start: date) -> None:
    root.mkdir(parents=True, exist_ok=True)
    (root / "recon.toml").write_text(week.scope_block("wechat", start))
