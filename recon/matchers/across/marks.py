"""A day's marks are a file in the columns of cases, named for its content."""

from collections.abc import Iterable
from datetime import date
from pathlib import Path
from uuid import uuid4

import polars as pl

from recon.model.day import Day
from recon.store import duck
from recon.store.lake import Lake

Place = tuple[str, date]
Files = dict[Place, str]


def view_cases(db: duck.Connection, lake: Lake, days: Iterable[Day]) -> None:
    """Define `cases`: the current ones of these days, each with its scope."""
    files = [(day.scope, str(lake / path)) for day in days if day.result for path in day.result.cases]
    duck.load(
        db, "case_files", pl.DataFrame(files, {"scope": pl.String, "filename": pl.String}, orient="row")
    )
    db.execute(f"""
        create view cases as
        from {duck.parquet("cases", (Path(path) for _, path in files))} join case_files using (filename)
        where state is distinct from 'cleared'
    """)


def store(db: duck.Connection, lake: Lake, scratch: Path) -> Files:
    """Write the table `marks`, a file for each scope and day that has any."""
    contents = db.execute("""
        select scope, business_date, sha256(string_agg(to_json(marks), '' order by to_json(marks)))
        from marks group by all
    """).fetchall()
    files = {(scope, day): f"marks/{day}/{content[:32]}.parquet" for scope, day, content in contents}
    for (scope, day), path in files.items():
        if not (lake / path).exists():
            duck.bind(db, scope=scope, day=day)
            db.execute(f"""
                copy (
                    from no_cases union all by name
                    select * exclude (scope) from marks
                    where scope = getvariable('scope') and business_date = getvariable('day')
                ) to {duck.quote(draft := scratch / uuid4().hex)} (format parquet, compression lz4)
            """)
            lake.place(draft, lake / path)
    return files
