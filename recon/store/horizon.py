"""The first date that Dagster has partitions for. It is stored, so that all its processes agree."""

from datetime import date
from pathlib import Path
from uuid import uuid4

_FILE = "var/dagster/first_date"


def read(root: Path) -> date | None:
    try:
        return date.fromisoformat((root / _FILE).read_text())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None  # The next tick writes it again.


def write(root: Path, first: date) -> None:
    (root / _FILE).parent.mkdir(exist_ok=True)
    draft = root / f"{_FILE}.{uuid4().hex}"
    draft.write_text(first.isoformat())
    draft.replace(root / _FILE)
