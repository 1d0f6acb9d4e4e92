"""All scopes' open one-sided rows in one cached file, so that a run reads only the days that have changed."""

import json
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import polars as pl

from recon.matchers.across import marks
from recon.model.digest import digest
from recon.store import duck
from recon.store.control import Control
from recon.store.lake import Lake, fsync, write_durably

_PLACES = {"scope": pl.String, "business_date": pl.Date}


def view(db: duck.Connection, control: Control, scopes: list[str]) -> None:
    """Define `one_sided`, which is as new as the scopes' results."""
    script = duck.script(__package__, "one_sided")
    folder, tag = control.var / "cache" / "one_sided", digest(script, sorted(scopes))
    # Read before the days, so that a day which changes meanwhile is read again the next time.
    now = control.generations()
    kept, seen = _kept(folder, tag, now)
    behind = (key for key in scopes if now.get(key, 0) > seen.get(key, 0))
    changed = [day for key in behind for day, *_ in control.changed_days(key, seen.get(key, 0))]
    marks.view_cases(db, Lake(control.var), (day for day in changed if day.open_differences or day.marks))
    db.execute(script)
    places = [(day.scope, day.business_date) for day in changed]
    duck.load(db, "changed", pl.DataFrame(places, _PLACES, orient="row"))
    rows = "from one_sided_of_cases"
    if kept:
        rows += f" union all {_scan(kept)} anti join changed using (scope, business_date)"
    folder.mkdir(parents=True, exist_ok=True)
    db.execute(f"copy ({rows}) to {duck.quote(file := folder / f'{uuid4().hex}.parquet')} (compression lz4)")
    fsync(file)
    write_durably(folder / "state.json", json.dumps({"tag": tag, "file": file.name, "generations": now}))
    for older in set(folder.glob("*.parquet")) - {file}:
        older.unlink(missing_ok=True)
    db.execute(f"create view one_sided as {_scan(file)}")


def _kept(folder: Path, tag: str, now: dict[str, int]) -> tuple[Path | None, dict[str, int]]:
    """The file, and the generations that it has seen. One that is ahead of the store is of another past."""
    with suppress(FileNotFoundError):
        state = json.loads((folder / "state.json").read_text())
        file, seen = folder / state["file"], state["generations"]
        if state["tag"] == tag and file.exists() and all(n <= now.get(key, 0) for key, n in seen.items()):
            return file, seen
    return None, {}


def _scan(file: Path) -> str:
    return f"select * exclude (filename, file_row_number) from {duck.parquet('cases', [file])}"
