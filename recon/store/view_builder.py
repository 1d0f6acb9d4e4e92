"""Bring the tables of an analysts' file up to date with the days and the desk."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
from sqlalchemy import Connection, select

from recon.model.day import Day, Figures
from recon.model.money import to_major
from recon.store import desk_tables, duck, early_cases, open_items, schema, view_files
from recon.store.lake import Lake
from recon.store.views import ALIASES, DATABASE, Position, attached

_SUMMARY = (
    *("merchant", "channel", "currency", "business_date", "status", "reason", "version", "matched_version"),
    *("channel_rows", "local_rows", "looked_up", "channel_amount", "local_amount", *Figures.model_fields),
)


def build(draft: Path, var: Path, connection: Connection, then: Position, now: Position) -> None:
    """`draft` is as of `then`, or does not exist yet."""
    days: list[Day] = []
    stored = schema.days.c
    for scope, generation in now.generations.items():
        if generation != (seen := then.generations.get(scope, 0)):
            changed = select(stored.record).where(stored.scope == scope, stored.generation > seen)
            days += map(Day.model_validate_json, connection.scalars(changed))
    desk = desk_tables.changed(connection, then.audit[0]) if now.audit != then.audit else {}
    # An early ticket's scope may have no day yet.
    currencies = _currencies(days).union(*(rows["currency"].unique() for rows in desk.values()))
    if is_new := not draft.exists():
        draft.write_bytes(_blank(currencies))
    with attached(draft, draft.parent) as db:
        db.execute("begin")
        _replace(db, Lake(var), var / ALIASES, days, is_new=is_new)
        known = {code for (code,) in db.execute("from store.currencies").fetchall()}
        if not currencies <= known:
            _define(db, currencies | known)
        desk_tables.replace(db, desk)
        if now.audit[0]:
            early_cases.load(db, connection)
        db.execute("commit; checkpoint")  # Closing does this too, but keeps quiet about a full disk.


@contextmanager
def over(lake: Lake, scratch: Path, days: list[Day]) -> Iterator[duck.Connection]:
    """The views of results, for one use, as if there were no other days and no desk."""
    with TemporaryDirectory() as folder:
        (draft := Path(folder, DATABASE)).write_bytes(_blank(_currencies(days)))
        with attached(draft, scratch) as db:
            db.execute("begin")
            _replace(db, lake, Path(folder, ALIASES), days, is_new=True)
            yield db
            db.execute("rollback")  # Cheaper than writing it.


@lru_cache(maxsize=8)
def _blank(currencies: frozenset[str]) -> bytes:
    """A file with every view and no rows. Creating the views is most of a small workspace's work."""
    with TemporaryDirectory() as folder:
        with attached(path := Path(folder, DATABASE), Path(folder)) as db:
            db.execute("begin; create schema store; use store")
            db.execute(duck.script(__package__, "results"))
            db.execute(duck.script(__package__, "view_tables"))
            desk_tables.create(db)
            db.execute(";".join(["use recon.main", *map(view_files.view, view_files.TABLES)]))
            _define(db, currencies)
            db.execute("commit; checkpoint")
        return path.read_bytes()


def _define(db: duck.Connection, currencies: frozenset[str]) -> None:
    """Decimals have as many places as the finest currency in use, and a view's types are fixed with it."""
    units = " ".join(f"when '{code}' then {to_major(1, code)}" for code in sorted(currencies))
    db.execute(f"""
        create or replace macro store.major(amount, currency) as
            amount::decimal(19, 0) * case currency {units} end;
        delete from store.currencies
    """)
    _insert(db, "currencies", [(code,) for code in currencies])
    db.execute(duck.script(__package__, "views"))
    db.execute(duck.script(__package__, "desk_views"))


def _replace(db: duck.Connection, lake: Lake, aliases: Path, days: list[Day], *, is_new: bool) -> None:
    if not days:
        return
    places = pl.DataFrame([(day.scope, day.business_date) for day in days], ["s", "d"], orient="row")
    with duck.lent(db, places) as changed:
        db.execute(f"create temporary table changed as from {changed}")
    emptied = set() if is_new else _forget(db)
    _add(db, lake, days)
    if emptied or any(day.result for day in days):
        view_files.define(db, lake, aliases, emptied)


def _forget(db: duck.Connection) -> set[str]:
    """Returns the names of the lists that may have lost a file."""
    deletion = "delete from store.{} using changed where scope = s and business_date = d"
    db.execute(";".join(map(deletion.format, ("all_days", "moves", "signed"))))
    return {
        name
        for table in ("files", "links")
        for (name,) in db.execute(f"{deletion.format(table)} returning name").fetchall()
    }


def _add(db: duck.Connection, lake: Lake, days: list[Day]) -> None:
    files = [file for day in days for file in view_files.files_of(day)]
    _insert(db, "all_days", [_line(day) for day in days])
    _insert(db, "files", files)
    _insert(db, "links", list(view_files.links_of(db, lake, files)))
    moves = [
        (day.scope, day.business_date, on, *moved)
        for day in days
        for on, moved in open_items.moves([day]).items()
        if any(moved)
    ]
    _insert(db, "moves", moves)
    signed = [
        (day.scope, day.business_date, c.through, *list(vars(c.proof).values())[1:], *c.so_far)
        for day in days
        if (c := day.closed)
    ]
    _insert(db, "signed", signed)


def _line(day: Day) -> tuple[object, ...]:
    summary, figures = day.summary(), day.result.figures if day.result else Figures()
    return (
        day.scope,
        *(summary[name] for name in _SUMMARY),
        day.result and day.result.lookback_days,
        *(figures.pending, figures.confirmed, figures.open_amount),
    )


def _insert(db: duck.Connection, table: str, rows: Sequence[tuple[object, ...]]) -> None:
    if rows:
        frame = pl.DataFrame(list(map(tuple, rows)), orient="row", infer_schema_length=None)
        with duck.lent(db, frame.cast({pl.Null: pl.String})) as new:
            db.execute(f"insert into store.{table} from {new}")


def _currencies(days: Iterable[Day]) -> frozenset[str]:
    codes = {"CNY"}
    for day in days:
        codes.add(day.currency)
        for side in day.result.matching.entries.values() if day.result else ():
            codes.update(side.settled_currencies, (total.currency for total in side.totals))
    return frozenset(codes)
