"""Read a delivery into entries, applying every proof that it offers."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import polars as pl

from recon import formats
from recon.capture.delivery import Arrival, Delivery
from recon.capture.manifest import Manifest, Proof
from recon.formats.contract import Expected, Part, naming
from recon.formats.readers import parts, unpack
from recon.model.errors import IncompleteError, NotArrivedError
from recon.model.kinds import Kind
from recon.store.entries import Tally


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
        format_name: str,
        expected: Expected,
        scratch: Path,
        sha256: Callable[[Arrival], str],
    ) -> None:
        self._format, self._expected = formats.load(format_name), replace(expected, scratch=scratch)
        self._manifest = _manifest(delivery, expected)
        self._statements = delivery.statements
        files = []
        for arrival in delivery.files:
            with naming(arrival.name):
                files.append(File(arrival, unpack.gunzipped(arrival.path, scratch), partial(sha256, arrival)))
        self._proofs = _listed(files, self._manifest) if self._manifest and self._manifest.files else {}
        self.files = list(self._proofs) or (files if self._statements else _distinct(files))
        if self._manifest and len(self.files) > 1 and (self._manifest.sha256 or self._manifest.sha1):
            raise IncompleteError("the manifest has one digest for several files; list them under `files`")
        self.parts: dict[Part, File] = {}
        for file in self.files:
            with naming(file.name):
                self._proof_of(file).check_digests(file.digests)
            self.parts |= dict.fromkeys(parts.of(file.name, file.plain, self._format, self._expected), file)
        self.covers = None if self._format.read_parts or not files else self._coverage()

    def batches(self) -> Iterator[pl.DataFrame]:
        names = pl.Enum([part.name for part in self.parts])
        tallies = {file: Tally() for file in self.files}
        # A manifest speaks of the whole file, and `where` keeps only some of its rows.
        is_counted = bool(self._manifest and self._manifest.states_totals)
        is_filtered = bool(self._expected.dialect.where)
        for part, batch in parts.read(list(self.parts), self._format, self._expected):
            if is_counted and not is_filtered:
                tallies[self.parts[part]].add(batch)
            if self._statements:
                batch = batch.filter(pl.col("statement").cast(pl.Int64).is_in(self._picked(part)))
            yield batch.with_columns(file=pl.lit(part.name, names))
        if is_counted and is_filtered:
            for part, batch in parts.read(list(self.parts), self._format, _unfiltered(self._expected)):
                tallies[self.parts[part]].add(batch)
        for file, tally in tallies.items():
            with naming(file.name):
                self._proof_of(file).check_totals(tally.totals())
        if self._manifest:
            with naming(", ".join(file.name for file in self.files)):
                self._manifest.check_totals([total for tally in tallies.values() for total in tally.totals()])

    def notes(self) -> tuple[str, ...]:
        notes = self._format.notes or (lambda *_: [])
        return tuple(dict.fromkeys(note for part in self.parts for note in notes(part.path, self._expected)))

    def _picked(self, part: Part) -> list[int]:
        """Statements are numbered through all the members of a zip."""
        return [place - self._first_statements[part] for place in self._statements[self.parts[part].name]]

    @cached_property
    def _first_statements(self) -> dict[Part, int]:
        firsts, counts = {}, Counter[File]()
        for part, file in self.parts.items():
            firsts[part] = counts[file]
            if part.archive:
                counts[file] += len(parts.statements(part, self._format, self._expected))
        return firsts

    def _coverage(self) -> tuple[Kind, ...] | None:
        coverage = []
        for part in self.parts:
            with naming(part.name):
                coverage.append(self._format.covers(part.path, self._expected))
        return _covered(list(self.parts), coverage, listed=bool(self._proofs or self._format.statements))

    def _proof_of(self, file: File) -> Proof:
        is_all = self._manifest and not self._proofs and len(self.files) == 1
        return self._proofs.get(file) or (is_all and self._manifest) or Proof(sha1=file.arrival.sha1)


def _unfiltered(expected: Expected) -> Expected:
    return replace(expected, dialect=expected.dialect.model_copy(update={"where": {}}))


def _manifest(delivery: Delivery, expected: Expected) -> Manifest | None:
    if delivery.awaited:
        raise NotArrivedError(delivery.awaited)
    if not delivery.manifests:
        return None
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
    files: list[Part], coverage: list[tuple[Kind, ...] | None], *, listed: bool
) -> tuple[Kind, ...] | None:
    kinds = [kind for covered in coverage for kind in covered or ()]
    is_whole = None in coverage
    if len(files) > 1 and not listed and (is_whole or len(set(kinds)) < len(kinds)):
        names = " and ".join(file.name for file in files)
        raise IncompleteError(f"{names} differ; remove the wrong one, or list them as parts in a manifest")
    return None if is_whole else tuple(sorted(set(kinds)))
