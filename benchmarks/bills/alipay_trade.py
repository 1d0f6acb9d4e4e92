"""An Alipay trade bill of any size, zipped with its summary."""

from datetime import date
from pathlib import Path

from recon.demo import alipay, traffic


def write(folder: Path, rows: int) -> Path:
    path, day = folder / "alipay_trade.csv.zip", date(2026, 12, 1)
    alipay.write_bill(traffic.sales(day, rows), path, day)
    return path
