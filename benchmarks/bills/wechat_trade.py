"""A WeChat trade bill of any size."""

from datetime import date
from pathlib import Path

from recon.demo import traffic


def write(folder: Path, rows: int) -> Path:
    path = folder / "wechat_trade.csv"
    traffic.write_wechat_bill(traffic.sales(date(2026, 12, 1), rows), path)
    return path
