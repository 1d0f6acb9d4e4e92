"""Read files as a run would, and store nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from recon import formats
from recon.capture.delivery import Arrival, Delivery
from recon.capture.reading import Reading
from recon.formats.contract import Expected, Part, naming
from recon.formats.readers import parts, unpack
from recon.model.day import Total
from recon.model.errors import IncompleteError, NotArrivedError
from recon.store.entries import Tally


@dataclass(frozen=True)
class Inspection:
    format: str | None
    reason: str | None
    """Why the files are not complete, if they are not."""
    totals: tuple[Total, ...] = ()
    """Of the rows that could be read."""
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return sum(total.count for total in self.totals)


def inspect_file(path: Path, format_name: str | None, expected: Expected) -> Inspection:
    with TemporaryDirectory() as scratch:
        name, expected = path.name, replace(expected, scratch=Path(scratch))
        if not format_name:
            try:
                with naming(name):
                    path = unpack.gunzipped(path, expected.scratch)
                    format_name, opened = _recognise(parts.as_sent(name, path, expected), expected)
            except IncompleteError as error:
                return Inspection(None, str(error))
            expected = replace(expected, opened={path: opened})
        return inspect_delivery(Delivery(files=(Arrival(name, path),)), format_name, expected)


def inspect_delivery(
    delivery: Delivery,
    format_name: str,
    expected: Expected,
    observe: Callable[[pl.DataFrame], None] = lambda _: None,
) -> Inspection:
    tally = Tally()
    with TemporaryDirectory() as scratch:
        try:
            reading = Reading(
                delivery,
                format_name,
                expected,
                Path(scratch),
                lambda file: unpack.checksum(file.path, "sha256"),
            )
            for batch in reading.batches():
                tally.add(batch)
                observe(batch)
        except (IncompleteError, NotArrivedError) as error:
            return Inspection(format_name, str(error), tally.totals())
        return Inspection(format_name, None, tally.totals(), reading.notes())


def _recognise(sent: list[Part], expected: Expected) -> tuple[str, list[Part]]:
    """The format, and the parts as it reads them."""
    try:
        decoded, undecodable = [parts.decoded(part, expected) for part in sent], None
    except IncompleteError as error:  # A format that reads bytes may still know it.
        decoded, undecodable = [], error
    for name in formats.names():
        reader = formats.load(name)
        for part in (opened := sent if reader.reads_bytes else decoded):
            try:
                with naming(part.name):
                    reader.covers(part.path, expected)
            except IncompleteError as error:
                refusal = error
            else:
                return name, opened
    raise undecodable or IncompleteError(f"this is no format that Recon knows: {refusal.cause}", refusal.line)
