"""The matchers that make findings about subjects: chains of documents, accounts, payouts."""

from collections.abc import Mapping
from datetime import date
from importlib import import_module
from pathlib import Path
from typing import Protocol, cast

from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.workbench import Workbench
from recon.model.day import Entries
from recon.model.scope import Scope
from recon.store import duck
from recon.store.lake import Lake

# Whole days go through DuckDB here, on top of what reading them has left in use.
MEMORY_MB = 900


class Inquiry(Protocol):
    VERSION: int
    NOTES: tuple[str, ...]
    """The tables that its alone.sql makes of one day's sources. They are kept for clearing."""

    def judge(self, bench: Workbench, calendar: Calendar) -> list[date]:
        """Fill `findings` for what the changed days bear on. Returns the days that are judged whole.

        On other days, it lists in `judged_rows` the rows whose old findings it has replaced.
        """


def load(scope: Scope) -> Inquiry:
    return cast("Inquiry", import_module(f"{__package__}.{scope.matcher}"))


def take_notes(
    lake: Lake, scope: Scope, day: date, sides: Mapping[str, Entries], folder: Path, scratch: Path
) -> dict[str, str]:
    """Match a day alone."""
    if not (names := load(scope).NOTES):
        return {}
    with duck.borrow(scratch) as db:
        prepare(db, scope)
        duck.bind(db, day=day)
        for side, entries in sides.items():
            rows = duck.parquet("entries", [lake / entries.path])
            name = scope.name_of(side)
            db.execute(f"create view {name} as select *, file_row_number::integer as row_no from {rows}")
        db.execute(duck.script(f"{__package__}.{scope.matcher}", "alone"))
        for name in names:
            db.execute(f"copy {name} to {duck.quote(folder / f'{name}.parquet')} (compression lz4)")
    return {name: lake.relative(folder / f"{name}.parquet") for name in names}


def prepare(db: duck.Connection, scope: Scope) -> None:
    db.execute(f"set memory_limit = '{MEMORY_MB}MB'")
    duck.bind(
        db,
        scope=scope.key,
        matcher=scope.matcher,
        currency=scope.currency,
        amount_tolerance=scope.tolerance_minor,
    )
    db.execute(duck.script(__package__, "findings"))
