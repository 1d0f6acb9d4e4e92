"""Text to minor units, exactly or not at all."""

import polars as pl

MAX_WHOLE_DIGITS = 14

_GROUPED_BY_COMMAS = r"^-?\d{1,3}(,\d{2,3})*,\d{3}(\.\d*)?$"
_GROUPED_BY_DOTS = r"^-?\d{1,3}(\.\d{3})+(,\d*)?$"
_DECIMAL_COMMA = r"^-?\d*,\d+$"
_SIGNS = {"CNY": "¥元", "JPY": "¥円", "EUR": "€", "GBP": "£", "INR": "₹", "KRW": "₩", "MXN": "$"}
_CELL = pl.first()


def signs_of(currency: str) -> str:
    """The signs that may stand beside an amount. Any other would mean another currency."""
    return _SIGNS.get(currency, "$" if currency.endswith("D") else "")


def read(
    text: pl.Series, exponent: int, signs: str, decimal_mark: str | None, doubtful_marks: str
) -> pl.Series:
    """Null where the text is no amount, would have to be rounded, or reads two ways."""
    if decimal_mark != "," and "." not in doubtful_marks:
        units = _minor_units(text, exponent)
        if units.null_count() == text.null_count():
            return units
    if decimal_mark is None and text.str.contains(r",\d{1,2}\D*$").any():
        doubtful_marks += "."  # Beside decimal commas, a dot may group thousands.
    units = _minor_units(_plainly(text, signs, decimal_mark), exponent)
    return units.set(reads_two_ways(text, doubtful_marks), None) if doubtful_marks else units


def reads_two_ways(text: pl.Series, marks: str) -> pl.Series:
    """True for the likes of 1,250: a thousand and more, or one and a quarter."""
    return text.str.contains(rf"^\D*[1-9]\d{{0,2}}[{marks}]\d{{3}}\D*$").fill_null(False)


def _minor_units(text: pl.Series, exponent: int) -> pl.Series:
    decimals = text.cast(pl.Decimal(MAX_WHOLE_DIGITS + exponent, exponent), strict=False)
    units = decimals.to_physical().cast(pl.Int64)
    # The cast rounds without a word. It has nothing to round if every point is in its place.
    if exponent == 2 and (text.str.slice(-3, 1) == ".").all():
        return units
    plain = rf"^[+-]?[0-9]*(?:\.[0-9]{{0,{exponent}}}0*)?$"
    return pl.select(pl.when(text.str.contains(plain)).then(units)).to_series()


def _plainly(text: pl.Series, signs: str, decimal_mark: str | None) -> pl.Series:
    """Rewrite amounts as people and spreadsheets spell them into plain decimals."""
    bare = (
        _CELL.str.normalize("NFKC")
        .str.replace_all(f"[{signs}'’]", "")
        .str.strip_chars()
        .str.replace_all(r"(\d)\s(\d{3})", "${1}${2}")
        .str.replace(r"^\((.*)\)$|^(.*\d)-$|^[-−]\s*(.*)$", "-${1}${2}${3}")
    )
    dotted = _CELL.str.replace_all(",", "", literal=True)
    commaed = _CELL.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    with_comma = _CELL.str.contains(_GROUPED_BY_DOTS) | _CELL.str.contains(_DECIMAL_COMMA)
    plain: pl.Expr
    if decimal_mark == ",":
        plain = pl.when(with_comma).then(commaed).when(~_CELL.str.contains(r"\.")).then(_CELL)
    else:
        # Without a stated mark, a comma that cannot be a thousands mark is a decimal mark.
        comma_decides = with_comma & _CELL.str.contains(r",|\..*\.") & (decimal_mark is None)
        grouped = _CELL.str.contains(_GROUPED_BY_COMMAS) & ~_CELL.str.contains("^-?0")
        plain = pl.when(grouped).then(dotted).when(comma_decides).then(commaed).otherwise(_CELL)
    with_whole = plain.str.replace(r"^([+-]?)\.(\d)", "${1}0.${2}")
    return text.to_frame().select(bare).select(with_whole).to_series()
