"""Load some days' documents whole, and every other day's that a reference ties to them."""

from collections.abc import Mapping
from datetime import date

import polars as pl

from recon.matchers.clearing.calendar import Calendar
from recon.matchers.clearing.workbench import Workbench
from recon.model.day import Matching
from recon.store import duck

_FILES = pl.Schema({"business_date": pl.Date, "level": pl.Int8, "filename": pl.String})
_NARROW = """
    select
        level, business_date, row_no, key_of(id) as key, if(level = {last}, null, key_of(ref_id)) as ref,
        code, amount, occurred_at
    from document_rows join states using (level, state)
"""
# Each use of a document's id, by the document itself or by one before it.
_USES = "select level, key from {rows} union select level + 1, ref from {rows} where ref is not null"


def gather(bench: Workbench, calendar: Calendar, whole: list[date]) -> None:
    """Fill `versions`, and define `document_rows` over the days that they are on."""
    db = bench.db
    narrow = _NARROW.format(last=len(calendar.scope.sides) - 1)
    _read(bench, calendar, {day: calendar.matchings[day] for day in whole})
    db.execute(f"create table versions as {narrow}")
    days, origins = set(whole), set(whole)
    if _others(calendar, origins, whole):
        db.execute(f"create table asked as {_USES.format(rows='versions')}")
        # Whatever was tied to a day's old version may have lost its partner.
        if old := {day: result.matching for day in calendar.changed if (result := calendar.days[day].result)}:
            _read(bench, calendar, old)
            db.execute(f"insert into asked {_USES.format(rows=f'({narrow})')}")
    while others := _others(calendar, origins, whole):
        _read(bench, calendar, others)
        db.execute(duck.script(__package__, "spread").format(narrow=narrow, uses=_USES.format(rows="found")))
        origins = {day for (day,) in db.execute("select distinct business_date from found").fetchall()}
        days |= origins
    _read(bench, calendar, {day: calendar.matchings[day] for day in days})
    if (max(days) - min(days)).days > calendar.scope.lookback_days:
        db.execute(duck.script(__package__, "stretches"))


def _others(calendar: Calendar, origins: set[date], whole: list[date]) -> dict[date, Matching]:
    near = calendar.near(origins, calendar.scope.lookback_days)
    return {day: calendar.matchings[day] for day in near if day not in whole}


def _read(bench: Workbench, calendar: Calendar, matchings: Mapping[date, Matching]) -> None:
    files = [
        (day, level, calendar.lake / matching.entries[side].path)
        for day, matching in matchings.items()
        for level, side in enumerate(calendar.scope.sides)
        if side in matching.entries
    ]
    duck.load(
        bench.db, "document_files", pl.DataFrame([(*f[:2], str(f[2])) for f in files], _FILES, orient="row")
    )
    bench.db.execute(f"""
        create or replace view document_rows as
        select *, file_row_number::integer as row_no
        from {duck.parquet("entries", dict.fromkeys(path for *_, path in files))}
        join document_files using (filename)
    """)
