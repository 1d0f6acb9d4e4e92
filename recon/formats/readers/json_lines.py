"""JSON Lines: one object a line, its fields read as the text in which they are written."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from recon.formats.readers import text
from recon.formats.readers.cells import Cells
from recon.formats.readers.delimited import fold
from recon.model.dialect import Dialect
from recon.model.errors import IncompleteError

MAX_DEPTH = 64
_SAMPLE_LINES = 200
_IN_NUMBER = bytes(byte in b"0123456789+-.eE" for byte in range(256))
_NOT_BRACKETS = bytes(set(range(256)) - set(b'{}[]"'))


def recognises(path: Path) -> bool:
    return bool(re.match(r'\s*\{\s*["}]', text.head(path)))


def read_cells(path: Path, paths: Sequence[str], dialect: Dialect) -> Iterator[Cells]:
    """A column for each dotted path, empty where a row lacks the field."""
    for first_line, block in text.whole_lines(path):
        frame, lines = _parsed(block, first_line, paths, dialect.decimal_mark or ".")
        yield Cells(frame, lines, dialect)


def field_paths(path: Path, sought: Collection[str] = ()) -> tuple[str, ...]:
    """The fields of the first rows, and those of `sought` that any later row has."""
    found: dict[str, None] = {}
    for first_line, block in text.whole_lines(path):
        if not found:
            head = b"\n".join(block.split(b"\n", _SAMPLE_LINES)[:_SAMPLE_LINES])
            found = dict.fromkeys(
                name for _, row in _shallow_objects(head, first_line) for name in _leaves(row)
            )
        known = set(map(fold, found))
        if not (missing := [name for name in sought if fold(name) not in known]):
            break
        if candidates := _mentioned(block, missing):
            frame, _ = _parsed(block, first_line, candidates)
            found |= dict.fromkeys(column.name for column in frame if column.count())
    return tuple(found)


def objects(block: bytes, first_line: int) -> Iterator[tuple[int, dict[str, Any]]]:
    lines = enumerate(block.split(b"\n"), first_line)
    return ((number, parse_object(line, number)) for number, line in lines if line.strip())


def parse_object(data: bytes, line: int) -> dict[str, Any]:
    """With its numbers as the text in which they are written."""
    refuse = partial(_refuse_constant, line)
    try:
        value = json.loads(data.decode("utf-8-sig"), parse_int=str, parse_float=str, parse_constant=refuse)
    except UnicodeDecodeError as error:
        raise IncompleteError(text.NOT_UTF8, line) from error
    except RecursionError as error:
        raise IncompleteError("the JSON is nested too deeply", line) from error
    except json.JSONDecodeError as error:
        cause = f"this is not one whole JSON object ({error.msg}: character {error.colno})"
        raise IncompleteError(f"{cause}; the file may be cut", line + error.lineno - 1) from error
    if not isinstance(value, dict):
        raise IncompleteError("each line must hold one JSON object", line)
    return value


def _mentioned(block: bytes, paths: list[str]) -> list[str]:
    """How the text spells these fields, at whatever depth. Searching is far quicker than parsing."""
    parents = {fold(leaf): parent + dot for parent, dot, leaf in (path.rpartition(".") for path in paths)}
    names = "|".join("[ _-]*".join(map(pl.escape_regex, leaf)) for leaf in parents)
    keys = pl.Series([block.decode(errors="replace")]).str.extract_all(rf'(?i)"(?:{names})"\s*:')[0]
    spellings = {key.split('"')[1] for key in keys.unique()}
    # A name beyond ASCII may be written in escapes, which the search would miss.
    escaped = [path for path in paths if not path.isascii()]
    return sorted({*escaped, *(parents[fold(key)] + key for key in spellings)})


def _parsed(
    block: bytes, first_line: int, paths: Sequence[str], decimal_mark: str = "."
) -> tuple[pl.DataFrame, pl.Series]:
    plain = _unescaped(block)
    lines = _filled_lines(block, first_line)
    # A dot may also be part of a key.
    schema = dict.fromkeys(paths, pl.String()) | _schema(paths)
    fields = [pl.coalesce(pl.selectors.by_name(path), _field(path)) for path in dict.fromkeys(paths)]
    try:
        if _depth(plain) > MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        rows = pl.read_ndjson(BytesIO(_with_numbers_quoted(plain, decimal_mark)), schema=schema)
        if rows.height != len(lines):
            raise ValueError("each line must hold one object")
        return rows.select(fields), lines
    except (ValueError, pl.exceptions.PolarsError) as error:
        for line, row in _shallow_objects(block, first_line):  # Polars names none.
            for path in paths:
                _check_parents(row, path, line)
        raise IncompleteError(f"the JSON from here on cannot be read ({error})", first_line) from error


def _unescaped(block: bytes) -> bytes:
    """The same JSON, in which every quote begins or ends a string."""
    return block.replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022") if b"\\" in block else block


def _filled_lines(block: bytes, first_line: int) -> pl.Series:
    data = np.frombuffer(b"\n" + block, np.uint8)
    starts = np.flatnonzero(data == ord("\n"))[:-1]
    is_filled = data[starts + 1] == ord("{")
    for row in np.flatnonzero(~is_filled):
        line = block[starts[row] : block.index(b"\n", starts[row])].strip()
        is_filled[row] = bool(line)
        if line and not line.startswith(b"{"):
            raise IncompleteError("each line must hold one JSON object", first_line + int(row))
    return pl.Series(np.flatnonzero(is_filled) + first_line, dtype=pl.UInt32)


def _with_numbers_quoted(plain: bytes, decimal_mark: str) -> bytes:
    """Polars would take 19.99, and an id of many digits, through a float."""
    data = np.frombuffer(plain, np.uint8)
    in_number = np.frombuffer(plain.translate(_IN_NUMBER), np.bool_) & ~_in_string(data)
    edges = (np.flatnonzero(in_number[1:] != in_number[:-1]) + 1).reshape(-1, 2)
    numbers = edges[data[edges[:, 0]] != ord("e")]  # Not the last letter of true or false.
    if decimal_mark != ".":  # A number's dot must not be taken to group thousands.
        data = np.where(in_number & (data == ord(".")), np.uint8(ord(decimal_mark)), data)
    return np.insert(data, numbers.ravel(), ord('"')).tobytes()


def _depth(plain: bytes) -> int:
    data = np.frombuffer(plain.translate(None, _NOT_BRACKETS), np.uint8)
    brackets = data[~_in_string(data) & (data != ord('"'))]
    return int(np.where(np.isin(brackets, list(b"{[")), 1, -1).cumsum().max(initial=0))


def _in_string(data: np.typing.NDArray[np.uint8]) -> np.typing.NDArray[np.bool_]:
    return np.logical_xor.accumulate(data == ord('"'))


def _schema(paths: Sequence[str]) -> dict[str, pl.DataType]:
    below: dict[str, list[str]] = {}
    for name, _, rest in (path.partition(".") for path in paths):
        below.setdefault(name, []).extend([rest] if rest else [])
    return {name: pl.Struct(_schema(rest)) if rest else pl.String() for name, rest in below.items()}


def _field(path: str) -> pl.Expr:
    name, *rest = path.split(".")
    field: pl.Expr = pl.selectors.by_name(name)
    for name in rest:
        field = field.struct.field(name)
    return field.alias(path)


def _shallow_objects(block: bytes, first_line: int) -> Iterator[tuple[int, dict[str, Any]]]:
    """Slowly, and refusing the first line that is no object, or too deep a one."""
    for number, line in enumerate(block.split(b"\n"), first_line):
        if line.count(b"{") + line.count(b"[") > MAX_DEPTH and _depth(_unescaped(line)) > MAX_DEPTH:
            raise IncompleteError(f"JSON may be nested at most {MAX_DEPTH} deep", number)
        yield from objects(line, number)


def _refuse_constant(line: int, constant: str) -> None:
    raise IncompleteError(f"{constant} is not JSON; write null", line)


def _check_parents(row: dict[str, Any], path: str, line: int) -> None:
    for name in path.split(".")[:-1]:
        row = {} if row.get(name) is None else row[name]
        if not isinstance(row, dict):
            raise IncompleteError(f"{name} is no object, so it has no field for {path}", line)


def _leaves(row: dict[str, Any]) -> Iterator[str]:
    for name, value in row.items():
        if isinstance(value, dict):
            yield from (f"{name}.{leaf}" for leaf in _leaves(value))
        else:
            yield name
