"""A merchant's export as clean CSV."""

from datetime import date
from pathlib import Path

from recon.demo import traffic


def write(folder: Path, rows: int) -> Path:
    path = folder / "table.csv"
    traffic.write_local_export(traffic.sales(date(2026, 12, 1), rows), path)
    return path
