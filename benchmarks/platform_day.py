"""Time a platform's sub-merchants on one shared bill, beside that bill as one scope. See docs/speed.md."""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.day import DAY, Bench, forget

FIRST_ACCOUNT = 1_600_000_000
SHAPES = {"alone": "one scope", "shared": "sub-merchants, one export", "own": "sub-merchants, an export each"}


def prepare(folder: Path, rows: int, merchants: int) -> int:
    """A workspace for each shape, all with the same rows. Returns how many differences those hold."""
    import polars as pl

    from benchmarks import inputs

    inbox = folder / "alone" / "inbox"
    inputs.write_config(inbox.parent, DAY)
    differences = inputs.write_day(inbox, DAY, rows)
    # A refund is the sub-merchant's who has its order.
    account = pl.first().str.extract(r"SO\d{8}(\d{10})").cast(pl.Int64) % merchants + FIRST_ACCOUNT
    bill = pl.read_lines(inputs.bill_path(inbox, DAY), name="line")
    marked = pl.col("line").str.replace(",`0,", pl.format(",`{},", account.fill_null(0)), literal=True)
    local = pl.read_csv(inputs.local_path(inbox, DAY), infer_schema=False)
    local = local.with_columns(sub_account=local.select("order_id").select(account).to_series())
    listed = "".join(f"shop{number},{FIRST_ACCOUNT + number}\n" for number in range(merchants))
    block = (inbox.parent / "recon.toml").read_text().replace('merchant = "acme"', 'merchants = "shops.csv"')
    for shape in ("shared", "own"):
        root = folder / shape
        for side in ("wechat", "local"):
            (root / "inbox" / side).mkdir(parents=True)
        (root / "shops.csv").write_text(f"merchant,sub_account\n{listed}")
        exports = "local/{sub_account}-" if shape == "own" else "local/"
        (root / "recon.toml").write_text(block.replace("local/", exports))
        bill.select(marked).write_csv(
            inputs.bill_path(root / "inbox", DAY),
            include_header=False,
            quote_style="never",
            line_terminator="\r\n",
        )
    local.write_csv(inputs.local_path(folder / "shared" / "inbox", DAY))
    for (sub_account,), own in local.group_by("sub_account"):
        own.write_csv(folder / "own" / "inbox" / "local" / f"{sub_account}-{DAY}.csv")
    return differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--merchants", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="where to work; it needs 3 GB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(Path(folder).resolve(), arguments.rows)
        with ProcessPoolExecutor(1) as pool:
            differences = pool.submit(prepare, bench.folder, arguments.rows, arguments.merchants).result()
        for _ in range(arguments.repeats):
            for shape, name in SHAPES.items():
                root = forget(bench.folder / shape)
                bench.run(name.replace("sub-", f"{arguments.merchants:,} sub-"), root, differences)
    bench.report(units=["one scope"])


if __name__ == "__main__":
    main()
