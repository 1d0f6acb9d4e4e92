"""Time one large WeChat day, as whole processes, beside the baselines. See docs/speed.md."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from pathlib import Path

DAY = date(2026, 12, 1)
RECON = [sys.executable, "-m", "recon"]
BASELINES = Path(__file__).parent / "baselines"
OWN_ENVIRONMENTS = {"datacompy": "datacompy==1.1.0", "pandas": "pandas"}
PARTS = ("baselines", "pandas", "no_channel_ids", "all_different", "dagster", "earlier_days")


class Bench:
    def __init__(self, folder: Path, rows: int) -> None:
        self.folder, self.rows = folder, rows
        self.results: dict[str, list[tuple[float, int]]] = defaultdict(list)

    def workspace(
        self, name: str, day: date = DAY, shape: str = "usual", start: date = DAY
    ) -> tuple[Path, int]:
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            return self.folder / name, pool.submit(
                _prepare, self.folder / name, day, self.rows, shape, start
            ).result()

    def time(self, name: str, command: list[object], root: Path, **environment: str) -> str:
        for path in (root / "inbox").glob("*/*"):
            with path.open("rb") as file:  # Every program finds its input in the page cache.
                while file.read(1 << 20):
                    pass
        os.sync()
        time.sleep(3)
        started = time.perf_counter()
        with (self.folder / "stderr.log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=root,
                env=os.environ | environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        out = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if os.waitstatus_to_exitcode(status) not in (0, 1):
            sys.exit(f"{name} failed:\n{(self.folder / 'stderr.log').read_text()}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        self.results[name].append((seconds, peak))
        cpu = usage.ru_utime + usage.ru_stime
        print(f"{name}: {seconds:.2f} s, {cpu:.2f} s of CPU, {peak / 1e9:.2f} GB", file=sys.stderr)
        return out

    def run(self, name: str, root: Path, differences: int, *options: str, day: date = DAY) -> None:
        check(
            name,
            found(self.time(name, [*RECON, "run", "--date", day, "--json", *options], root)),
            differences,
        )

    def baseline(self, name: str, script: str, root: Path, differences: int) -> None:
        python = sys.executable
        if name in OWN_ENVIRONMENTS:
            python = self.folder / name / "bin" / "python"
            if not python.exists():
                subprocess.check_call(["uv", "venv", "-q", "--python", sys.executable, self.folder / name])
                subprocess.check_call(
                    [
                        "uv",
                        "pip",
                        "install",
                        "-q",
                        "--compile-bytecode",
                        "--python",
                        python,
                        OWN_ENVIRONMENTS[name],
                    ]
                )
        files = [next((root / "inbox" / side).iterdir()) for side in ("wechat", "local")]
        check(name, int(self.time(name, [python, BASELINES / script, *files], root)), differences)

    def dagster(self, root: Path, differences: int) -> None:
        home = root / "var" / "dagster"
        home.mkdir(parents=True)
        shutil.copy(Path(__file__).parents[1] / "dagster.yaml", home)
        command = [sys.executable, "-m", "recon_assets.materialize"]
        subprocess.check_call(command, cwd=root, env=os.environ | {"DAGSTER_HOME": str(home)})
        self.time("through Dagster", [*command, DAY], root, DAGSTER_HOME=str(home))
        check(
            "Dagster",
            found(subprocess.check_output([*RECON, "status", "--json"], cwd=root, text=True)),
            differences,
        )

    def report(self, units: Sequence[str] = ("recon run", "channel", "DuckDB", "datacompy")) -> None:
        medians = {
            name: statistics.median(seconds for seconds, _ in runs) for name, runs in self.results.items()
        }
        units = [name for name in units if name in medians]
        print(
            f"| {self.rows:,} rows | seconds | range | peak GB | "
            + " | ".join(f"÷ {name}" for name in units)
            + " |"
        )
        print("|---" * (4 + len(units)) + "|")
        for name, runs in self.results.items():
            seconds, peaks = zip(*runs, strict=True)
            ratios = " | ".join(f"{medians[name] / medians[unit]:.2f}" for unit in units)
            spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
            print(f"| {name} | {medians[name]:.2f} | {spread} | {max(peaks) / 1e9:.2f} | {ratios} |")


def _prepare(root: Path, day: date, rows: int, shape: str, start: date) -> int:
    from benchmarks import inputs

    shutil.rmtree(root / "inbox", ignore_errors=True)
    inputs.write_config(root, start)
    return inputs.write_day(root / "inbox", day, rows, shape)


def found(days: str) -> int:
    return sum(day["pending"] + day["confirmed"] for day in json.loads(days))


def check(name: str, counted: int, planted: int) -> None:
    if counted != planted:
        sys.exit(f"{name} found {counted} differences, but {planted} were planted")


def forget(root: Path) -> Path:
    shutil.rmtree(root / "var", ignore_errors=True)
    return root


def measure(bench: Bench, parts: list[str], repeats: int, earlier_days: int) -> None:
    root, differences = bench.workspace("usual")
    for _ in range(repeats):
        bench.run("recon run", forget(root), differences)
        bench.run("recon run --rematch", root, differences, "--rematch")
        bench.time("recon --help", [*RECON, "--help"], root)
        bench.time("recon status", [*RECON, "status"], root)
        bench.time("recon trace", [*RECON, "trace", f"SO{DAY:%Y%m%d}{bench.rows // 2:010}"], root)
        bench.time("recon sql", [*RECON, "sql", "select kind, sum(amount) from entries group by kind"], root)
        if "dagster" in parts:
            bench.dagster(forget(root), differences)
        if "baselines" in parts:
            bench.baseline("DuckDB", "bare_duckdb.py", root, differences)
            bench.baseline("datacompy", "with_datacompy.py", root, differences)
    if "pandas" in parts:
        bench.baseline("pandas", "with_pandas.py", root, differences)
    shutil.rmtree(root)

    for shape, name in (("no_channel_ids", "no channel ids"), ("all_different", "every row different")):
        if shape in parts:
            root, differences = bench.workspace(shape, shape=shape)
            for _ in range(repeats):
                bench.run(name, forget(root), differences)
            shutil.rmtree(root)

    if "earlier_days" in parts:
        start = DAY - timedelta(earlier_days)
        for day in (start + timedelta(n) for n in range(earlier_days)):
            root, _ = bench.workspace("history", day, start=start)
            subprocess.run([*RECON, "run", "--date", str(day), "--json"], cwd=root, stdout=subprocess.DEVNULL)
            shutil.rmtree(root / "var" / "lake" / "raw")  # Never read again, and most of the disk.
        root, differences = bench.workspace("history", start=start)
        stored = (root / "var" / "control.sqlite").read_bytes()
        for _ in range(repeats):
            (root / "var" / "control.sqlite").write_bytes(stored)
            bench.run(f"{earlier_days} earlier days stored", root, differences)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--earlier-days", type=int, default=35)
    parser.add_argument(
        "--parts", nargs="*", choices=PARTS, default=PARTS, help="what to time beside `recon run`"
    )
    parser.add_argument(
        "--folder", type=Path, help="where to work; it needs 70 GB, or 15 without earlier_days"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(Path(folder).resolve(), arguments.rows)
        measure(bench, arguments.parts, arguments.repeats, arguments.earlier_days)
    bench.report()


if __name__ == "__main__":
    main()
