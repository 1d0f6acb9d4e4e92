"""Fill a new DuckDB file with the list of current files and the views over them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import polars as pl

from recon.model.action import Action
from recon.model.day import Day, Figures, Proof
from recon.model.kinds import SIDES
from recon.model.money import to_major
from recon.model.ticket import Ticket
from recon.store import desk_tables, duck, early_cases, open_items
from recon.store.control import Control
from recon.store.lake import Lake

_SUMMARY = pl.Schema(
    dict.fromkeys(("merchant", "channel", "currency", "status", "reason"), pl.String)
    | {"business_date": pl.Date}
    | dict.fromkeys(
        (
            "version",
            "matched_version",
            "channel_rows",
            "local_rows",
            "looked_up",
            "channel_amount",
            "local_amount",
            *Figures.model_fields,
        ),
        pl.Int64,
    )
)
# `unpaired_rows` counts the rows of a matcher that places only those with a finding.
_OF_A_SOURCE = {"source": pl.String, "unpaired_rows": pl.Int64}
_PLACE = {"scope": pl.String, "business_date": pl.Date}
_PROOF = dict.fromkeys(list(Proof.model_fields)[1:], pl.Int64)
_UNSETTLED = dict.fromkeys(("pending", "confirmed", "open_amount"), pl.Int64)
_ENTRIES = (*SIDES, "further")


def build(db: duck.Connection, control: Control) -> None:
    with control.engine.connect() as connection:
        desk = {
            sort: desk_tables.current(connection, sort, control.var / "cache") for sort in (Ticket, Action)
        }
    days = control.days()
    _store(db, Lake(control.var), days, desk[Ticket]["currency"].unique().to_list())
    _open_items(db, days)
    duck.load(db, "all_tickets", desk[Ticket])
    duck.load(db, "all_actions", desk[Action])
    with control.engine.connect() as connection:
        early_cases.load(db, connection)
    db.execute("use main")
    db.execute(duck.script("recon.store", "views"))
    db.execute(duck.script("recon.store", "desk_views"))
    db.execute("commit")


@contextmanager
def over(lake: Lake, scratch: Path, days: list[Day]) -> Iterator[duck.Connection]:
    """The views of results, in memory, as if there were no other days and no desk.

    `open_items` is not among them, as it rests on every earlier day.
    """
    with duck.connect(scratch) as db:
        _store(db, lake, days, [])
        db.execute("use main")
        db.execute(duck.script("recon.store", "views"))
        db.execute("commit")
        yield db


def _store(db: duck.Connection, lake: Lake, days: list[Day], ticketed: list[str]) -> None:
    """An early ticket's scope may have no day yet, so the currencies that are `ticketed` count too."""
    files = pl.DataFrame(
        [
            (day.scope, day.business_date, name, str(lake / file), *more)
            for day in days
            for name, file, *more in _files(day)
        ],
        _PLACE | {"name": pl.String, "filename": pl.String} | _OF_A_SOURCE,
        orient="row",
    )
    db.execute("begin; create schema store; use store")
    db.execute(duck.script("recon.store", "results"))
    duck.load(db, "files", files)
    duck.load(db, "all_days", pl.DataFrame([day.summary() for day in days], _SUMMARY))
    for name in (*_ENTRIES, "twins", "cases", "rulings", "changes"):
        paths = map(Path, files.filter(name=name)["filename"].unique(maintain_order=True))
        scan = duck.parquet("entries" if name in _ENTRIES else name, paths)
        db.execute(f"""
            create view store.{name}_rows as
            select scope, f.business_date as day, {"source, " * (name in _ENTRIES)}r.*
            from {scan} r
            join store.files f on f.name = '{name}' and f.filename = r.filename
        """)
    db.execute("""
        create table early_cases as select
            '' as scope, business_date as day, '' as merchant, '' as channel, '' as currency, *
        from no_cases
    """)
    db.execute(_major_macro(days, ticketed))


def _open_items(db: duck.Connection, days: list[Day]) -> None:
    proofs = [
        (scope, *vars(proof).values())
        for scope, own in groupby(days, key=lambda day: day.scope)
        for proof, _ in open_items.roll(list(own))
    ]
    duck.load(db, "proofs", pl.DataFrame(proofs, _PLACE | _PROOF, orient="row"))
    # What a closed day has carried ages until it is settled, whatever the day's signed figures say.
    unsettled = [
        (day.scope, day.business_date, *(getattr(day.result.figures, name) for name in _UNSETTLED))
        for day in days
        if day.result and day.open_differences
    ]
    duck.load(db, "unsettled", pl.DataFrame(unsettled, _PLACE | _UNSETTLED, orient="row"))


def _files(day: Day) -> Iterator[tuple[str, str, str | None, int | None]]:
    if not (result := day.result):
        return
    matching = result.matching
    for side, entries in matching.entries.items():
        unpaired_rows = None if matching.twins else entries.rows
        yield side if side in SIDES else "further", entries.path, matching.names[side], unpaired_rows
    others = {
        "twins": [matching.twins] if matching.twins else [],
        "cases": result.cases,
        "rulings": result.rulings,
        "changes": [change.path for change in matching.changes],
    }
    yield from ((name, path, None, None) for name, paths in others.items() for path in paths)


def _major_macro(days: list[Day], ticketed: list[str]) -> str:
    """Exact decimals, with as many places as the finest currency in use."""
    matchings = [day.result.matching for day in days if day.result]
    seen = {
        total.currency
        for matching in matchings
        for side in matching.entries.values()
        for total in side.totals
    }
    seen |= {code for m in matchings for side in m.entries.values() for code in side.settled_currencies}
    units = " ".join(
        f"when '{code}' then {to_major(1, code)}"
        for code in sorted({"CNY", *seen, *ticketed, *(day.currency for day in days)})
    )
    return f"create macro store.major(amount, currency) as amount::decimal(19, 0) * case currency {units} end"
