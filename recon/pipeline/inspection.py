"""Read files as a run would, and store nothing."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from recon import formats
from recon.capture.delivery import Arrival, Delivery
from recon.capture.reading import Reading
from recon.formats import parts, unpack
from recon.formats.contract import Expected, naming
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
    try:
        with naming(path.name):
            format_name = format_name or _recognise(path, expected)
    except IncompleteError as error:
        return Inspection(None, str(error))
    return inspect_delivery(Delivery(files=(Arrival(path.name, path),)), format_name, expected)


def inspect_delivery(delivery: Delivery, format_name: str, expected: Expected) -> Inspection:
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
        except (IncompleteError, NotArrivedError) as error:
            return Inspection(format_name, str(error), tally.totals())
        return Inspection(format_name, None, tally.totals(), reading.notes())


def _recognise(path: Path, expected: Expected) -> str:
    refusals = []
    with TemporaryDirectory() as scratch:
        expected = replace(expected, scratch=Path(scratch))
        plain = unpack.gunzipped(path, expected.scratch)
        # Every signature is in ASCII or in text that has to be decoded, so one unpacking serves all.
        found = parts.of(path.name, plain, formats.load("table"), expected)
        for name, part in ((name, part) for name in formats.names() for part in found):
            try:
                with naming(part.name):
                    formats.load(name).covers(part.path, expected)
            except IncompleteError as error:
                refusals.append(error)
            else:
                return name
    raise IncompleteError(f"this is no format that Recon knows: {refusals[-1].cause}", refusals[-1].line)
