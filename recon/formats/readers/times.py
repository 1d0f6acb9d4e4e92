"""Text to instants."""

import re
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import polars as pl

_USUAL = "%Y-%m-%d %H:%M:%S"
_USUAL_BYTES = len("2026-12-01 09:30:00")
_WRITTEN = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6})?"
_WRITTEN_OFFSET = r"(Z|[+-](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?|)$"
_PLAUSIBLE = datetime(1900, 1, 1), datetime(2200, 1, 1)
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_OFFSET = r"^(.*\d:\d\d(?:\.\d+)?) ?(?:Z|UTC|GMT|([+-]\d\d):?(\d\d)?)$"
_YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4})\b"
_YEAR_FIRST = {"day-first": "${3}-${2}-${1}", "month-first": "${3}-${1}-${2}"}


def read(text: pl.Series, timezone: str, date_order: str | None) -> pl.Series:
    """Null where the text is no time, or its day and month could be either way round."""
    if (instants := _as_programs_write(text, timezone)) is not None:
        return instants
    instants = _any_spelling(text, timezone, date_order or "day-first")
    # Only a date that begins with its day or month has a second reading.
    if date_order or not text.str.normalize("NFKC").str.contains(r"^\s*\d{1,2}\D").any():
        return instants
    other = _any_spelling(text, timezone, "month-first")
    return pl.select(pl.when((instants == other).fill_null(True)).then(instants.fill_null(other))).to_series()


def _as_programs_write(text: pl.Series, timezone: str) -> pl.Series | None:
    """Quickly, if all are spelt 2026-12-01 09:30:00, with any fraction of a second and one offset."""
    offset, fraction = "", None
    # The length keeps Polars from taking "01-12-26" for a day of the year 1.
    if not (text.str.len_bytes() == _USUAL_BYTES).all():
        offset = text.drop_nulls().head(1).str.extract(_WRITTEN + _WRITTEN_OFFSET)[0]
        if offset is None or not text.str.contains(f"{_WRITTEN}{re.escape(offset)}$").all():
            return None
        fraction = text.str.strip_suffix(offset).str.slice(_USUAL_BYTES + 1).str.pad_end(6, "0")
        text = text.str.slice(0, _USUAL_BYTES)
    spelling = _USUAL.replace(" ", "T") if text.head(1).str.contains("T").any() else _USUAL
    local = text.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
    if local.null_count() > text.null_count():
        return None
    if fraction is not None:
        local += fraction.cast(pl.Int64).cast(pl.Duration("us"))
    if not offset:
        return _in_utc(local, timezone)
    return _in_utc(local - (time.fromisoformat(f"00:00{offset}").utcoffset() or timedelta()), "UTC")


def _any_spelling(text: pl.Series, timezone: str, date_order: str) -> pl.Series:
    cell = pl.first()
    tidy = text.to_frame().select(
        cell.str.normalize("NFKC")
        .str.strip_chars()
        .str.replace_all(r",?\s+", " ")
        .str.replace(r"(\d)[Tt](\d)", "${1} ${2}")
        .str.replace(_YEAR_LAST, _YEAR_FIRST[date_order])
        .str.replace(r"^(\d{4})[/.年](\d{1,2})[/.月](\d{1,2})(?:日 ?| |$)", "${1}-${2}-${3} ")
        .str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d) ?(\d\d)(\d\d)(\d\d)$", "${1}-${2}-${3} ${4}:${5}:${6}")
        .str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)( |$)", "${1}-${2}-${3} ")
        .str.replace(r"^(\d{1,2})[- ]([A-Za-z]{3})[a-z]*[- ](\d{4})", "${3}-${2}-${1}")
        .str.replace(r"^([A-Za-z]{3})[a-z]* (\d{1,2}) (\d{4})", "${3}-${1}-${2}")
        .str.strip_chars()
        .str.replace(r"^(\d{4}-\w+-\d+)$", "${1} 00:00")
    )
    wall = pl.when(cell.str.contains(r"^\d{4}-")).then(cell.str.replace(_OFFSET, "${1}"))
    parts = tidy.select(
        wall=wall,
        zoned=cell.str.contains(_OFFSET),
        hours=cell.str.extract(_OFFSET, 2).fill_null("0"),
        minutes=cell.str.extract(_OFFSET, 3).fill_null("0").cast(pl.Int64, strict=False),
        epoch_ms=cell.str.extract(r"^(1[0-9]{9}(?:[0-9]{3})?)$").str.pad_end(13, "0").cast(pl.Int64),
    )
    local = pl.Series([None] * len(text), dtype=pl.Datetime("us"))
    for spelling in (f"{day} {clock}" for day in ("%Y-%m-%d", "%Y-%b-%d") for clock in _CLOCKS):
        if local.null_count() > parts["wall"].null_count():
            local = local.fill_null(parts["wall"].str.to_datetime(spelling, time_unit="us", strict=False))
    sign = pl.when(pl.col("hours").str.starts_with("-")).then(-1).otherwise(1)
    offset = pl.duration(hours=pl.col("hours").cast(pl.Int64, strict=False), minutes=sign * pl.col("minutes"))
    return parts.select(
        pl.when("zoned")
        .then((local - offset).dt.replace_time_zone("UTC"))
        .otherwise(_in_utc(local, timezone))
        .fill_null((pl.col("epoch_ms") * 1000).cast(pl.Datetime("us", "UTC")))
    ).to_series()


def _in_utc(local: pl.Series, timezone: str) -> pl.Series:
    earliest, latest = _PLAUSIBLE
    if not (is_plausible := (local >= earliest) & (local < latest)).all():
        local = pl.select(pl.when(is_plausible).then(local)).to_series()
    zone, first, last = ZoneInfo(timezone), local.min(), local.max()
    # Converting row by row is slow, and needed only when the clocks change among the rows.
    if isinstance(first, datetime) and isinstance(last, datetime) and last - first < timedelta(days=7):
        offsets = {zone.utcoffset(time.replace(fold=fold)) for time in (first, last) for fold in (0, 1)}
        if len(offsets) == 1:
            return (local - offsets.pop()).cast(pl.Datetime("us", "UTC"))
    zoned = local.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
    return zoned.dt.convert_time_zone("UTC")
