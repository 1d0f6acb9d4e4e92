"""Read a delivery into entries, applying every proof that it offers."""

import csv
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from recon import formats
from recon.capture import unpack
from recon.capture.folder import Arrival, Delivery
from recon.capture.manifest import Manifest, Proof
from recon.formats.contract import Expected
from recon.model.errors import IncompleteError
from recon.model.kinds import Kind
from recon.model.source import Source
from recon.store.entries import Tally


class NotArrivedError(Exception):
    """Something that the delivery needs has yet to come."""


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Formats know lines and causes. This adds the file."""
    try:
        yield
    except IncompleteError as error:
        raise error.in_file(name) from error
    except (ValueError, ArithmeticError, csv.Error, pl.exceptions.PolarsError) as error:
        # No file, however strange, may stop the other days of a run.
        raise IncompleteError(f"it cannot be read ({error!r})", file=name) from error


@dataclass(frozen=True)
class File:
    arrival: Arrival
    plain: Path
    sha256: Callable[[], str]
    """Of the bytes that arrived. It may wait for the thread that archives them."""

    @property
    def name(self) -> str:
        return self.arrival.name

    def digests(self, algorithm: str) -> set[str]:
        """Senders take a digest before or after compressing."""
        own = self.sha256() if algorithm == "sha256" else unpack.checksum(self.arrival.path, algorithm)
        return {own} if self.plain == self.arrival.path else {own, unpack.checksum(self.plain, algorithm)}

    @cached_property
    def content(self) -> str:
        return self.sha256() if self.plain == self.arrival.path else unpack.checksum(self.plain, "sha256")


class Reading:
    """Making one does the cheap checks. `batches` does the rest."""

    def __init__(
        self,
        delivery: Delivery,
        source: Source,
        expected: Expected,
        scratch: Path,
        sha256: Callable[[Arrival], str],
    ) -> None:
        self._format, self._expected = formats.load(source.format), expected
        self._manifest = _manifest(delivery, source, expected)
        files = []
        for arrival in delivery.files:
            with naming(arrival.name):
                files.append(File(arrival, unpack.gunzipped(arrival.path, scratch), partial(sha256, arrival)))
        self._proofs = _listed(files, self._manifest) if self._manifest and self._manifest.files else {}
        self.files = list(self._proofs) or _distinct(files)
        if self._manifest and len(self.files) > 1 and (self._manifest.sha256 or self._manifest.sha1):
            raise IncompleteError("the manifest has one digest for several files; list them under `files`")
        self._paths, coverage = {}, []
        for file in self.files:
            with naming(file.name):
                self._proof_of(file).check_digests(file.digests)
                self._paths[file] = unpack.decoded(file.plain, source.encoding, scratch)
                coverage.append(self._format.covers(self._paths[file], expected))
        self.covers = _covered(self.files, coverage, listed=bool(self._proofs))

    def batches(self) -> Iterator[pl.DataFrame]:
        names = pl.Enum([file.name for file in self.files])
        everything = Tally()
        # A manifest speaks of the whole file, and `where` keeps only some of its rows.
        is_filtered = bool(self._expected.dialect.where)
        for file in self.files:
            own = Tally()
            tallies = (own, everything) if self._manifest else ()
            with naming(file.name):
                for batch in self._format.read(self._paths[file], self._expected):
                    _count(batch, () if is_filtered else tallies)
                    yield batch.with_columns(file=pl.lit(file.name, names))
                if is_filtered and self._manifest and self._manifest.states_totals:
                    for batch in self._format.read(self._paths[file], _unfiltered(self._expected)):
                        _count(batch, tallies)
                self._proof_of(file).check_totals(own.totals())
        if self._manifest:
            with naming(", ".join(file.name for file in self.files)):
                self._manifest.check_totals(everything.totals())

    def notes(self) -> tuple[str, ...]:
        return tuple(
            dict.fromkeys(
                note for path in self._paths.values() for note in self._format.notes(path, self._expected)
            )
        )

    def _proof_of(self, file: File) -> Proof:
        is_all = self._manifest and not self._proofs and len(self.files) == 1
        return self._proofs.get(file) or (is_all and self._manifest) or Proof()


def _count(batch: pl.DataFrame, tallies: Sequence[Tally]) -> None:
    for tally in tallies:
        tally.add(batch)


def _unfiltered(expected: Expected) -> Expected:
    return replace(expected, dialect=expected.dialect.model_copy(update={"where": {}}))


def _manifest(delivery: Delivery, source: Source, expected: Expected) -> Manifest | None:
    if not source.manifest:
        return None
    if not delivery.manifests:
        raise NotArrivedError(f"no manifest matches {source.manifest.format(date=expected.business_date)}")
    first, *others = delivery.manifests
    if others:
        raise IncompleteError(f"there are several manifests, {first.name} and {others[0].name}; keep one")
    with naming(first.name):
        return Manifest.read(first.path, expected)


def _listed(files: list[File], manifest: Manifest) -> dict[File, Proof]:
    proofs: dict[File, Proof] = {}
    for part in manifest.files:
        named = [
            file
            for file in files
            if Path(file.name).name.removesuffix(".gz") == part.name.removesuffix(".gz")
        ]
        if not named:
            raise NotArrivedError(f"the manifest lists {part.name}, which has not arrived")
        proofs[named[0]] = part
    for file in _distinct([*proofs, *files]):
        if file not in proofs:
            raise IncompleteError("the manifest does not list this file", file=file.name)
    return proofs


def _distinct(files: list[File]) -> list[File]:
    """Files with the same content are one. A single file need not wait for its digest."""
    if len(files) == 1:
        return files
    firsts: dict[str, File] = {}
    for file in files:
        firsts.setdefault(file.content, file)
    return list(firsts.values())


def _covered(
    files: list[File], coverage: list[tuple[Kind, ...] | None], *, listed: bool
) -> tuple[Kind, ...] | None:
    kinds = [kind for covered in coverage for kind in covered or ()]
    is_whole = None in coverage
    if len(files) > 1 and not listed and (is_whole or len(set(kinds)) < len(kinds)):
        names = " and ".join(file.name for file in files)
        raise IncompleteError(f"{names} differ; remove the wrong one, or list them as parts in a manifest")
    return None if is_whole else tuple(sorted(set(kinds)))
