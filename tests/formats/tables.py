"""Reads a table as a run would, from its bytes."""

import polars as pl

from recon import formats
from recon.formats.contract import Expected
from recon.formats.readers import parts
from recon.model.dialect import Dialect

TABLE = formats.load("table")


def reader(tmp_path):
    def read(
        content,
        show=("id", "kind", "order_id", "amount"),
        timezone="Asia/Shanghai",
        is_shared=False,
        **dialect,
    ):
        path = tmp_path / "export [1]"
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        expected = Expected(None, None, "CNY", timezone, Dialect(**dialect), is_shared, scratch=tmp_path)
        found = parts.read(parts.of(path.name, path, TABLE, expected), TABLE, expected)
        return [row for _, batch in found for row in batch.select(show).rows()]

    return read
