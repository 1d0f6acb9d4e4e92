"""The views `store.*_rows`, which scan the current files so that a query opens only those that it needs.

DuckDB skips a file unopened only where a condition rests on nothing but its name. So the views read the
lake through symbolic links, its *aliases*, whose names say whose rows they lead to:

    acme/wechat/CNY/2026-12-01,bill,4f0c…

A file that scopes or days share has an alias for each.
"""

import glob
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from recon.model.day import Day
from recon.model.kinds import SIDES
from recon.store import duck
from recon.store.lake import Lake

_ENTRIES = (*SIDES, "further")
# `cited` and `found` are the cases that a day's rulings and unpaired rows belong to, of whatever date.
TABLES = (
    dict.fromkeys(_ENTRIES, "entries")
    | dict.fromkeys(("cases", "cited", "found"), "cases")
    | {name: name for name in ("twins", "rulings", "changes")}
)
# Judging a name takes time too, so a long list is cut into runs of dates that are skipped whole.
FILES_PER_RUN = 1000
_MOST_RUNS = 16

_LISTED = """
    select
        name, day, string_agg(alias, ' '),
        list((alias, path))
            filter ((scope, business_date) in (from changed) or (scope, case_date) in (from changed))
    from store.listed group by name, day order by name, day
"""
_LINKS = {
    "cited": "select distinct filename, null::date as day, case_date from {}",
    "found": "select distinct filename, unnest([business_date, local_date]) as day, business_date from {}",
}


class File(NamedTuple):
    scope: str
    business_date: date
    name: str
    path: str
    source: str | None = None
    unpaired_rows: int | None = None


def files_of(day: Day) -> Iterator[File]:
    if not (result := day.result):
        return
    matching, place = result.matching, (day.scope, day.business_date)
    for side, entries in matching.entries.items():
        unpaired_rows = None if matching.twins else entries.rows
        yield File(
            *place, side if side in SIDES else "further", entries.path, matching.names[side], unpaired_rows
        )
    others = {
        "twins": [matching.twins] if matching.twins else [],
        "cases": result.cases,
        "rulings": result.rulings,
        "changes": [change.path for change in matching.changes],
    }
    yield from (File(*place, name, path) for name, paths in others.items() for path in paths)


def links_of(
    db: duck.Connection, lake: Lake, files: list[File]
) -> Iterator[tuple[str, date, str, date, date]]:
    """The rows of `store.links`."""
    unpaired = {file[:2] for file in files if file.unpaired_rows is not None}
    linking = {
        "cited": [file for file in files if file.name == "rulings"],
        "found": [file for file in files if file.name == "cases" and file[:2] in unpaired],
    }
    for name, some in linking.items():
        owners = defaultdict(list)
        for file in some:
            owners[str(lake / file.path)].append(file)
        if owners:
            query = _LINKS[name].format(duck.parquet(name, map(Path, owners)))
            for filename, day, case_date in db.execute(query).fetchall():
                yield from (
                    (f.scope, f.business_date, name, day or f.business_date, case_date)
                    for f in owners[filename]
                )


def define(db: duck.Connection, lake: Lake, folder: Path, emptied: Iterable[str]) -> None:
    """Point the views at `store.listed`, after the days in `changed`. `emptied` may have no file left."""
    listed = db.execute(_LISTED).fetchall()
    _make_aliases(lake, folder, {pair for *_, new in listed for pair in new or ()})
    scans: dict[str, list[str]] = {name: [] for name in emptied}
    for name, rows in groupby(listed, key=itemgetter(0)):
        # A file may be linked to a day more than once.
        aliases = [(day, alias) for _, day, some, _ in rows for alias in sorted(set(some.split()))]
        size = max(FILES_PER_RUN, len(aliases) // _MOST_RUNS + 1)
        scans[name] = [_scan(folder, aliases[start : start + size]) for start in range(0, len(aliases), size)]
    for name, runs in scans.items():
        db.execute(view(name, runs, len(folder.parts)))


def _scan(folder: Path, aliases: list[tuple[date, str]]) -> str:
    start, names = duck.quote(glob.escape(f"{folder}/")), duck.quote(" ".join(alias for _, alias in aliases))
    # One text is parsed and loaded many times faster than a list of as many names.
    paths = f"string_split({start} || replace({names}, ' ', chr(0) || {start}), chr(0))"
    return f"""
        from (
            select
                split_part(filename, '/', {len(folder.parts) + 4})[:10]::date as day,
                * exclude (filename, file_row_number), filename, file_row_number
            from read_parquet({paths}, filename = true, file_row_number = true, hive_partitioning = false)
        )
        where day between date '{aliases[0][0]}' and date '{aliases[-1][0]}'
    """


def view(name: str, runs: Iterable[str] = (), depth: int = 0) -> str:
    """`depth` is that of the aliases' folder."""
    merchant, channel, currency, rest = (f"split_part(filename, '/', {depth + n})" for n in (1, 2, 3, 4))
    nothing = f"""
        select null::date as day, *, '' as filename, 0::bigint as file_row_number from store.no_{TABLES[name]}
    """
    entry = f"split_part({rest}, ',', 2) as source, r.currency as row_currency, r.* exclude (currency)"
    return f"""
        create or replace view store.{name}_rows as
        select
            {merchant} as merchant, {channel} as channel, {currency} as currency,
            concat_ws('/', {merchant}, {channel}, {currency}) as scope, {entry if name in _ENTRIES else "r.*"}
        from ({" union all ".join(runs) or nothing}) r
    """


def _make_aliases(lake: Lake, folder: Path, aliases: set[tuple[str, str]]) -> None:
    """Relative, so that a copy of the workspace reads its own lake."""
    for scope in {alias.rpartition("/")[0] for alias, _ in aliases}:
        (folder / scope).mkdir(parents=True, exist_ok=True)
    back = Path("../../..", os.path.relpath(lake.root.parent.resolve(), folder.resolve()), lake.root.name)
    for alias, path in aliases:
        with suppress(FileExistsError):  # An alias is named for its file, so it leads there already.
            (folder / alias).symlink_to(back / path)
