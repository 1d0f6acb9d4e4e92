"""Time one huge day beside a tenth of it, as whole processes. See docs/speed.md."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from pathlib import Path

from benchmarks.day import DAY, Bench

NEXT_DAY = DAY + timedelta(1)
# Of disk, for each row a side.
INPUT_BYTES, WORKSPACE_BYTES = 165, 390

_CONFIG = f"""\
[[scope]]
merchant = "acme"
channel = "huge"
currency = "CNY"
timezone = "Asia/Shanghai"
start = {DAY}
sources.bill = {{ format = "table", path = "inbox/bill/{{date}}.csv" }}
sources.local = {{ format = "table", path = "inbox/local/{{date}}.csv" }}
"""


def measure(inputs: Path, rows: int) -> Bench:
    if not _is_written(inputs):
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(_write, inputs, rows).result()
    facts = json.loads((inputs / "facts.json").read_text())
    os.truncate(inputs / "bill.csv", facts["bill_bytes"])  # An earlier run has reissued it.
    with tempfile.TemporaryDirectory(dir=inputs.parent) as folder:
        bench = Bench(root := Path(folder), rows)
        (root / "recon.toml").write_text(_CONFIG)
        _deliver(root, DAY, bill=inputs / "bill.csv", local=inputs / "local.csv")
        bench.run("recon run", root, facts["day"])
        raw = root / "var" / "lake" / "raw"
        shutil.rmtree(raw)  # Never read again, and half of the workspace.
        bench.run("again, unchanged", root, facts["day"])
        _deliver(root, DAY)
        bench.run("with --rematch", root, facts["day"], "--rematch")
        _deliver(root, NEXT_DAY, bill=inputs / "next_bill.csv", local=inputs / "next_local.csv")
        bench.run("the next day, a tenth the size", root, facts["next_day"], day=NEXT_DAY)
        shutil.rmtree(raw)
        with (inputs / "bill.csv").open("ab") as bill:  # In place, to spare the disk.
            bill.write((inputs / "unbilled.csv").read_bytes().partition(b"\n")[2])
        _deliver(root, DAY, bill=inputs / "bill.csv")
        bench.run("a reissued bill", root, facts["reissued"])
    return bench


def report(tenth: Bench, whole: Bench) -> None:
    print(
        f"| | seconds at {tenth.rows:,} rows | peak GB | seconds at {whole.rows:,} | peak GB | time ratio |"
    )
    print("|---" * 6 + "|")
    for name, [(seconds, peak)] in whole.results.items():
        [(unit, small_peak)] = tenth.results[name]
        figures = f"{unit:.1f} | {small_peak / 1e9:.2f} | {seconds:.1f} | {peak / 1e9:.2f}"
        print(f"| {name} | {figures} | {seconds / unit:.1f} |")


def _deliver(root: Path, day: date, **files: Path) -> None:
    """Only these: the inbox is read into the page cache before each run, and would push the indexes out."""
    shutil.rmtree(root / "inbox", ignore_errors=True)
    for side in ("bill", "local"):
        (root / "inbox" / side).mkdir(parents=True)
    for side, path in files.items():
        (root / "inbox" / side / f"{day}.csv").hardlink_to(path)


def _is_written(inputs: Path) -> bool:
    return (inputs / "facts.json").exists()


def _write(inputs: Path, rows: int) -> None:
    from benchmarks import huge_inputs

    huge_inputs.write(inputs, rows)


def _check_space(folder: Path, inputs: dict[int, Path]) -> None:
    unwritten = sum(rows for rows, path in inputs.items() if not _is_written(path))
    needed, free = unwritten * INPUT_BYTES + max(inputs) * WORKSPACE_BYTES, shutil.disk_usage(folder).free
    if needed > free:
        sys.exit(
            f"{folder} has {free / 1e9:.0f} GB free, and this needs {needed / 1e9:.0f}; "
            "name another --folder, or fewer --rows"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000, help="a side")
    parser.add_argument(
        "--folder",
        type=Path,
        default=Path(tempfile.gettempdir()) / "recon-huge-day",
        help="where to work; the inputs stay there for the next run (default: %(default)s)",
    )
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    inputs = {rows: folder / str(rows) for rows in (arguments.rows // 10, arguments.rows)}
    _check_space(folder, inputs)
    report(*(measure(path, rows) for rows, path in inputs.items()))


if __name__ == "__main__":
    main()
