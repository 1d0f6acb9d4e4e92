"""From a file to its parts, and from parts to entries."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from recon.formats.contract import Expected, Format, Part, naming
from recon.formats.readers import text, unpack
from recon.model.statement import Statement


def of(name: str, path: Path, reader: Format, expected: Expected) -> list[Part]:
    """The file itself, or the members of a zip, as this format reads them."""
    if path in expected.opened:
        return list(expected.opened[path])
    sent = as_sent(name, path, expected)
    return sent if reader.reads_bytes else [decoded(part, expected) for part in sent]


def as_sent(name: str, path: Path, expected: Expected) -> list[Part]:
    with naming(name):
        members = unpack.unzipped(path, expected.scratch)
    if members is None:
        return [Part(name, path)]
    return [Part(f"{name}/{member}", plain, name) for member, plain in members.items()]


def decoded(part: Part, expected: Expected) -> Part:
    with naming(part.name):
        return replace(part, path=text.decoded(part.path, expected.dialect.encoding, expected.scratch))


def statements(part: Part, reader: Format, expected: Expected) -> list[Statement]:
    with naming(part.name):
        return reader.statements(part.path, expected) if reader.statements else []


def read(parts: Sequence[Part], reader: Format, expected: Expected) -> Iterator[tuple[Part, pl.DataFrame]]:
    if reader.read_parts and parts:
        with naming(", ".join(dict.fromkeys(part.archive or part.name for part in parts))):
            yield from reader.read_parts(parts, expected)
    elif reader.read:
        for part in parts:
            with naming(part.name):
                yield from ((part, batch) for batch in reader.read(part.path, expected))
