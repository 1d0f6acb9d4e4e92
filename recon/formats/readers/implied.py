"""What a channel leaves unsaid about an amount: its decimals, or its currency."""

from collections.abc import Callable

import polars as pl

from recon.formats.readers.amounts import MAX_WHOLE_DIGITS
from recon.formats.readers.cells import Cells
from recon.model.money import EXPONENTS


def minor_units(
    cells: Cells, column: str, currencies: pl.Series, decimals: Callable[[str], int]
) -> pl.Series:
    """In ISO 4217 minor units, exactly. An empty cell is null."""
    units = cells.frame[column].cast(pl.Int64, strict=False)
    if units.null_count() > cells.frame[column].null_count():
        text = cells.text(column)
        units = text.cast(pl.Int64, strict=False)
        cells.refuse(units.is_null() & text.is_not_null(), column, "where a whole number belongs")
    limit = 10**MAX_WHOLE_DIGITS
    cells.refuse(~units.is_between(-limit, limit, closed="none"), column, "which is too large an amount")
    for code in currencies.unique():
        if surplus := decimals(code) - EXPONENTS[code]:
            is_in_code, scale = currencies == code, 10 ** abs(surplus)
            if surplus > 0:
                cause = f"which with {decimals(code)} implied decimals is finer than {code} can be"
                cells.refuse(is_in_code & (units % scale != 0), column, cause)
            units = (units // scale if surplus > 0 else units * scale).zip_with(is_in_code, units)
    return units


def currencies(cells: Cells, column: str, otherwise: pl.Series) -> pl.Series:
    """A column of currencies whose empty cells stand for the row's main one."""
    is_stated = cells.text(column).is_not_null()
    return otherwise.clone().scatter(is_stated.arg_true(), cells.where(is_stated).currencies(column))
