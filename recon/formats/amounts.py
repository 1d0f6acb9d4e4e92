"""Text to minor units, exactly or not at all."""

import polars as pl

MAX_WHOLE_DIGITS = 14

_GROUPED_BY_COMMAS = r"^-?\d{1,3}(,\d{2,3})*,\d{3}(\.\d*)?$"
_GROUPED_BY_DOTS = r"^-?\d{1,3}(\.\d{3})+(,\d*)?$"
_DECIMAL_COMMA = r"^-?\d*,\d+$"


def minor_units(text: pl.Series, exponent: int) -> pl.Series:
    """Plain decimals as integers. Anything else, or anything that would be rounded, is null."""
    plain = rf"^[+-]?(?:[0-9]{{1,{MAX_WHOLE_DIGITS}}}(?:\.[0-9]{{0,{exponent}}}0*)?)$"
    cell = pl.first()
    units = cell.cast(pl.Decimal(18, exponent), strict=False).to_physical().cast(pl.Int64)
    return text.to_frame().select(pl.when(cell.str.contains(plain)).then(units)).to_series()


def plainly(text: pl.Series, decimal_mark: str | None) -> pl.Series:
    """Rewrite amounts as people and spreadsheets spell them into plain decimals."""
    cell = pl.first()
    bare = (
        cell.str.normalize("NFKC")
        .str.replace_all(r"[\p{Sc}元'’]", "")
        .str.strip_chars()
        .str.replace_all(r"(\d)\s(\d{3})", "${1}${2}")
        .str.replace(r"^\((.*)\)$|^(.*\d)-$|^[-−]\s*(.*)$", "-${1}${2}${3}")
    )
    dotted = cell.str.replace_all(",", "", literal=True)
    commaed = cell.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    with_comma = cell.str.contains(_GROUPED_BY_DOTS) | cell.str.contains(_DECIMAL_COMMA)
    if decimal_mark == ",":
        plain = pl.when(with_comma).then(commaed).when(~cell.str.contains(r"\.")).then(cell)
    else:
        # Without a stated mark, a comma that cannot be a thousands mark is a decimal mark.
        comma_decides = with_comma & cell.str.contains(r",|\..*\.") & (decimal_mark is None)
        plain = (
            pl.when(cell.str.contains(_GROUPED_BY_COMMAS))
            .then(dotted)
            .when(comma_decides)
            .then(commaed)
            .otherwise(cell)
        )
    return text.to_frame().select(bare).select(plain.str.replace(r"^([+-]?)\.(\d)", "${1}0.${2}")).to_series()


def reads_two_ways(text: pl.Series, marks: str) -> pl.Series:
    """True for the likes of 1,250: a thousand and more, or one and a quarter."""
    return text.str.contains(rf"^\D*[1-9]\d{{0,2}}[{marks}]\d{{3}}\D*$")
