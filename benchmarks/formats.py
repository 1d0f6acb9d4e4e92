"""Time every format beside `wechat_trade`, and the SQL source beside COPY. See docs/speed.md."""

import argparse
import os
import pkgutil
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

NAMES = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent / "bills")])]
# Excel's own limit is about a million rows.
MOST_ROWS = {"table_xlsx": 1_000_000}


def apart(function, *arguments):
    """In a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write(name: str, folder: Path, rows: int) -> tuple[Path, int]:
    path = import_module(f"benchmarks.bills.{name}").write(folder, rows)
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return path, sum(member.file_size for member in archive.infolist())
    return path, path.stat().st_size


def read(name: str, path: Path, rows: int) -> tuple[float, float]:
    from recon.formats.contract import Expected
    from recon.model.dialect import Dialect
    from recon.pipeline.inspection import inspect_file

    dialect = getattr(import_module(f"benchmarks.bills.{name}"), "DIALECT", Dialect())
    started = time.perf_counter()
    found = inspect_file(path, "table" if name.startswith("table") else name, Expected(dialect=dialect))
    seconds = time.perf_counter() - started
    if found.reason or found.rows < rows:
        sys.exit(f"{name}: {found.rows} rows; {found.reason}")
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e6
    )


def measure(name: str, rows: int, repeats: int) -> tuple[int, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        path, size = apart(write, name, Path(folder), rows)
        os.sync()
        runs = [apart(read, name, path, rows) for _ in range(repeats)]
    return size, statistics.median(seconds for seconds, _ in runs), max(peak for _, peak in runs)


def time_formats(names: list[str], rows: int, repeats: int, more: int) -> None:
    print(f"| format | MB | seconds | time per byte ÷ `wechat_trade` | peak GB | at {more} times the rows |")
    print("|---|---|---|---|---|---|")
    unit = None
    for name in dict.fromkeys(["wechat_trade", *names]):
        size, seconds, peak = measure(name, rows, repeats)
        unit = unit or seconds / size
        fits = more > 1 and more * rows <= MOST_ROWS.get(name, more * rows)
        later = f"{measure(name, more * rows, 1)[2]:.2f}" if fits else ""
        figures = f"{size / 1e6:.0f} | {seconds:.2f} | {seconds / size / unit:.1f} | {peak:.2f} | {later}"
        print(f"| `{name}` | {figures} |", flush=True)


def capture_query(url: str, rows: int) -> float:
    """The whole capture: the watermark, the query, the archive, the entries and their index."""
    from benchmarks import postgres
    from recon.capture.feed import Feed
    from recon.capture.snapshot import Capture
    from recon.demo import week
    from recon.model.progress import silent
    from recon.store.run import Run
    from recon.store.workspace import Workspace

    os.environ["SHOP_URL"] = url
    source = f'url_env = "SHOP_URL"\nquery = "{postgres.QUERY}"\nwatermark = "select now()"\n'
    with tempfile.TemporaryDirectory() as folder:
        block = week.scope_block("wechat", postgres.DAY).rpartition('format = "table"')[0]
        (Path(folder) / "recon.toml").write_text(block + source)
        workspace = Workspace.open(folder)
        with Run.start(workspace, "benchmark") as run:
            feed, started = Feed(workspace, workspace.select([])[0], "local"), time.perf_counter()
            snapshot = Capture(run, feed, postgres.DAY, silent, lambda: None).snapshot(None)
            seconds = time.perf_counter() - started
    if not snapshot.entries or snapshot.entries.rows != rows:
        sys.exit(f"the query was not captured whole: {snapshot.reason}")
    return seconds


def time_postgres(rows: int, repeats: int) -> None:
    from benchmarks import postgres
    from tests.servers import program

    copies, captures = [], []
    with postgres.with_sales(rows) as url, tempfile.TemporaryDirectory() as folder:
        for _ in range(repeats):
            started = time.perf_counter()
            copy = f"\\copy (select * from payments) to '{folder}/copy.csv' csv header"
            subprocess.run([program("psql"), "--quiet", "--command", copy, url], check=True)
            copies.append(time.perf_counter() - started)
            captures.append(apart(capture_query, url, rows))
    copy, capture = map(statistics.median, (copies, captures))
    print(f"\nPostgreSQL: COPY to a file {copy:.2f} s, capture {capture:.2f} s, {capture / copy:.1f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--more", type=int, default=4, help="memory is also measured at this many times the rows"
    )
    parser.add_argument("--parts", nargs="+", choices=[*NAMES, "postgres"], default=[*NAMES, "postgres"])
    options = parser.parse_args()
    if names := [part for part in options.parts if part != "postgres"]:
        time_formats(names, options.rows, options.repeats, options.more)
    if "postgres" in options.parts:
        time_postgres(options.rows, options.repeats)
