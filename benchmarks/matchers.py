"""Time each matcher beside `channel` on as many input rows, as whole processes. See docs/speed.md."""

import argparse
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.day import DAY, Bench, forget

MATCHERS = ("internal", "lifecycle", "general_ledger", "continuity", "payout")


def _prepare(root: Path, matcher: str, rows: int) -> int:
    from recon.demo import beyond

    block, differences = beyond.write(root, matcher, DAY, rows, faults=max(1, rows // 6000))
    (root / "recon.toml").write_text(block)
    return differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of all sources together")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--matchers", nargs="*", choices=MATCHERS, default=MATCHERS)
    parser.add_argument("--folder", type=Path, help="where to work; it needs 6 GB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(Path(folder).resolve(), arguments.rows // 2)
        for name in ("channel", *arguments.matchers):
            if name == "channel":
                root, differences = bench.workspace(name)
            else:
                with ProcessPoolExecutor(1) as pool:
                    root = bench.folder / name
                    differences = pool.submit(_prepare, root, name, arguments.rows).result()
            for _ in range(arguments.repeats):
                bench.run(name, forget(root), differences)
            shutil.rmtree(root)
    bench.rows = arguments.rows
    bench.report()


if __name__ == "__main__":
    main()
