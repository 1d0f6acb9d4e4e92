"""Proofs that several formats share: the bill is of this day, and of this account."""

from datetime import timedelta

import polars as pl

from recon.formats.contract import Expected
from recon.formats.readers.cells import Cells
from recon.model.errors import IncompleteError
from recon.model.window import Window

# A payment in the last moments of a day can be on the next day's bill.
CLOCK_SLACK = timedelta(minutes=1)


def check_day(
    cells: Cells,
    column: str,
    instants: pl.Series,
    expected: Expected,
    timezone: str,
    slack: timedelta = CLOCK_SLACK,
) -> None:
    cells.refuse(instants.is_null(), column, "where the time belongs")
    if day := expected.business_date:
        window = Window(day, timezone)
        inside = instants.is_between(window.start - slack, window.end, closed="left")
        cells.refuse(~inside, column, f"so this is not the bill of {day}")


def check_row_accounts(cells: Cells, expected: Expected, *columns: str) -> None:
    """Each row must have the account in one of the columns."""
    if account := expected.account:
        is_ours = pl.Series([False])
        for column in columns:
            if not is_ours.all():
                is_ours = cells.among(column, [account]) | is_ours
        cells.refuse(~is_ours, columns[0], f"so this is not the bill of account {account}")


def check_account(expected: Expected, line: int | None, *spellings: str) -> None:
    """For an account that the file states once, in the spellings that a user may have for it."""
    if expected.account and not is_account(expected.account, *spellings):
        raise IncompleteError(f"this is the bill of account {spellings[0]}, not {expected.account}", line)


def is_account(account: str, *spellings: str) -> bool:
    return _bare(account) in map(_bare, spellings)


def repeated(hashes: pl.Series) -> pl.Series:
    """Those that occur more than once. Sorting takes less memory than counting."""
    hashes = hashes.sort()
    return hashes.filter(hashes == hashes.shift()).unique()


def _bare(account: str) -> str:
    return "".join(account.split()).casefold()
