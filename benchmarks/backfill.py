"""Time a backfill of small days, into a new workspace and into crowded ones. See docs/speed.md.

Ten stored days are really run. The others are copies of those, each in files of its own and under other
ids, since running them all would take long.
"""

import argparse
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from pathlib import Path

from benchmarks.day import DAY, RECON, Bench, check, found

REAL_DAYS = 10
DAYS_PER_OTHER_SCOPE = 200
SCOPE = "acme/wechat/CNY"


def prepare(root: Path, days: int, rows: int, older: int, others: int) -> int:
    """Write the days to fill in, and store some before them. Returns how many differences are to be found."""
    from benchmarks import crowded
    from recon.demo import week
    from recon.model.day import dates
    from recon.pipeline.reconcile import reconcile
    from recon.store.run import Run
    from recon.store.workspace import Workspace

    span = dates(DAY - timedelta(REAL_DAYS), DAY + timedelta(days - 1))
    for day in span:
        crowded.write_small_day(root / "inbox", day, rows)
    earlier = [span[0] - timedelta(back) for back in range(1, older + 1)]
    beside = [span[-1] - timedelta(number % DAYS_PER_OTHER_SCOPE) for number in range(others)]
    places = [(SCOPE, on) for on in earlier]
    places += [(f"shop{n // DAYS_PER_OTHER_SCOPE}/wechat/CNY", on) for n, on in enumerate(beside)]
    block = week.scope_block("wechat", min([span[0], *earlier, *beside]))
    merchants = dict.fromkeys(key.partition("/")[0] for key in (SCOPE, *(key for key, _ in places)))
    (root / "recon.toml").write_text("\n".join(block.replace("acme", name) for name in merchants))
    with Run.start(Workspace.open(root), "benchmark") as run:
        real = reconcile(run, [(run.workspace.scopes[SCOPE], span[:REAL_DAYS])])
        for number, (key, on) in enumerate(places):
            _copy(run, real[number % REAL_DAYS], key, on, number)
        reconcile(run, [])  # What follows the days has caught up with them, as in a workspace in use.
    return 2 * days


def _copy(run, day, scope: str, on: date, number: int) -> None:
    import polars as pl

    from benchmarks import crowded
    from recon.model.day import Day
    from recon.store import parquet
    from recon.store.key_index import KeyIndex

    matching, record = day.result.matching, day.but(scope=scope, business_date=on).model_dump_json()
    # Only the neighbours of the new days have their rows looked at, so the rest need no other ids.
    is_near = scope == SCOPE and (DAY - on).days <= run.workspace.scopes[SCOPE].lookback_days
    entries = [side.path for side in matching.entries.values()]
    for path in (*entries, matching.twins, matching.leftovers, *day.result.cases):
        record = record.replace(path, copy := f"copies/{number}/{path}")
        (run.lake / copy).parent.mkdir(parents=True, exist_ok=True)
        if path in day.result.cases or (is_near and path in entries):
            rows = crowded.renamed(parquet.read(run.lake, path), number)
            dated = {"business_date": on} if path in day.result.cases else {}
            parquet.sink(
                rows.lazy().with_columns(**{k: pl.lit(v) for k, v in dated.items()}), run.lake / copy
            )
        else:
            (run.lake / copy).hardlink_to(run.lake / path)
    copied = Day.model_validate_json(record)
    for side, own in copied.matching.entries.items() if is_near else ():
        KeyIndex(run.lake, own, side)
    with run.control.writer.begin() as connection:
        run.amend_days(connection, scope, [on], lambda _: copied)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=200, help="how many to fill in")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--stored", type=int, default=10_000)
    parser.add_argument("--folder", type=Path, help="where to work; it needs 1 GB")
    arguments = parser.parse_args()
    days, more = arguments.days, arguments.stored - REAL_DAYS
    shapes = {
        f"{REAL_DAYS} days": (0, 0),
        f"{arguments.stored:,} days of this scope": (more, 0),
        f"{arguments.stored:,} days, of other scopes": (0, more),
    }
    command = [*RECON, "run", "--from", DAY, "--to", DAY + timedelta(days - 1), "--scope", SCOPE, "--json"]
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench, root = Bench(Path(folder).resolve(), arguments.rows), Path(folder).resolve() / "workspace"
        for name, stored in shapes.items():
            with ProcessPoolExecutor(1) as pool:
                differences = pool.submit(prepare, root, days, arguments.rows, *stored).result()
            check(name, found(bench.time(name, command, root)), differences)
            shutil.rmtree(root)
    seconds = {name: runs[0][0] for name, runs in bench.results.items()}
    print(f"| {days:,} days of {arguments.rows:,} rows, beside | seconds | ms a day | ÷ {REAL_DAYS} days |")
    print("|---" * 4 + "|")
    for name, took in seconds.items():
        print(
            f"| {name} | {took:.2f} | {took / days * 1000:.0f} | {took / seconds[next(iter(shapes))]:.2f} |"
        )


if __name__ == "__main__":
    main()
