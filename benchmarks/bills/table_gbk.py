"""A merchant's export in GBK, with a Chinese note on each row."""

from pathlib import Path

from benchmarks.bills import table_csv


def write(folder: Path, rows: int) -> Path:
    path = folder / "table_gbk.csv"
    with (
        table_csv.write(folder, rows).open() as plain,
        path.open("w", encoding="gbk", newline="\r\n") as file,
    ):
        file.write(f"备注,{next(plain)}")
        file.writelines(f"咖啡豆大袋,{line}" for line in plain)
    return path
