"""The first date that Dagster has partitions for. It is stored, so that all its processes agree."""

from datetime import date
from pathlib import Path

from recon.store.lake import write_durably

_FILE = "var/dagster/first_date"


def read(root: Path) -> date | None:
    try:
        return date.fromisoformat((root / _FILE).read_text())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None  # The next tick writes it again.


def write(root: Path, first: date) -> None:
    (root / _FILE).parent.mkdir(exist_ok=True)
    write_durably(root / _FILE, first.isoformat())
