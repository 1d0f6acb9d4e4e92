"""Batches and bank statements. Their sequence, and not the calendar, proves that none is missing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from recon import formats
from recon.capture import folder
from recon.capture.delivery import Arrival, Delivery, Sighting, nothing
from recon.capture.feed import Feed
from recon.capture.folder import Folder
from recon.capture.remote import Listed
from recon.formats import parts, proofs, unpack
from recon.formats.contract import naming
from recon.model.day import dates
from recon.model.digest import digest
from recon.model.errors import IncompleteError, NotArrivedError
from recon.model.money import to_major
from recon.model.source import is_dated
from recon.model.statement import Statement
from recon.store import notes
from recon.store.control import Control
from recon.store.lake import Lake
from recon.store.notes import Filing
from recon.store.run import Clock


@dataclass(frozen=True)
class Placed:
    statement: Statement
    filing: Filing
    position: int

    @property
    def day(self) -> date:
        return self.filing.named_day or self.statement.closed_on

    @property
    def slot(self) -> tuple[object, ...]:
        """Equal for a statement and its reissue. Banks start their numbers again each year."""
        s = self.statement
        return s.account, s.currency, s.number, s.page, s.closing is not None and s.closed_on

    def __str__(self) -> str:
        number = "" if self.statement.number is None else f"no. {self.statement.number} in "
        return f"{number}{self.filing.raw.name} ({self.day})"


@dataclass(frozen=True)
class Sequence:
    feed: Feed
    folder: Folder
    control: Control
    clock: Clock

    def look(self, day: date) -> Sighting:
        for filing in self._refused:
            if filing.named_day == day:
                raise IncompleteError(filing.error or "")
        if cause := self._gaps.get(day) or self._awaited(day):
            # A file that cannot be read has no date, and may be the one that is missing.
            undated = [filing.error or "" for filing in self._refused if not filing.named_day]
            if undated or day in self._gaps:
                raise IncompleteError("; ".join([*undated[:1], cause]))
            raise NotArrivedError(cause)
        picks: dict[Filing, tuple[int, ...]] = {}
        for placed in self._by_day.get(day, ()):
            picks[placed.filing] = (*picks.get(placed.filing, ()), placed.position)
        if not picks:
            return nothing()
        lake, names = Lake(self.control.var), _distinct_names(picks)
        delivery = Delivery(
            stamps=(digest([(filing.raw.sha256, positions) for filing, positions in picks.items()]),),
            files=tuple(Arrival(name, lake.raw(filing.raw.sha256)) for filing, name in names.items()),
            statements={names[filing]: positions for filing, positions in picks.items()},
        )
        return Sighting(delivery.stamps, lambda _: delivery)

    def _awaited(self, day: date) -> str | None:
        """Only a later statement shows that a day had none."""
        if not self._latest:
            return f"no file matches {self.folder.source.path.format(date=day)}"
        for account, latest in self._latest.items():
            if latest.day < day:
                return (
                    f"{account} has nothing after {latest}; its next one will show whether this day has any"
                )
        return None

    @cached_property
    def _latest(self) -> dict[str, Placed]:
        return {p.statement.account: p for day in sorted(self._by_day) for p in self._by_day[day]}

    @cached_property
    def _by_day(self) -> dict[date, list[Placed]]:
        by_day = defaultdict(list)
        for placed in self._standing:
            by_day[placed.day].append(placed)
        return by_day

    @cached_property
    def _gaps(self) -> dict[date, str]:
        """Each day on which a missing statement may have closed."""
        series = defaultdict(list)
        for placed in self._standing:
            series[placed.statement.account, placed.statement.currency].append(placed)
        gaps: dict[date, str] = {}
        for statements in series.values():
            for before, after in pairwise(sorted(statements, key=_place_in_sequence)):
                if cause := _gap(before, after):
                    first, last = sorted([before.day, after.day])
                    gaps |= dict.fromkeys(dates(first, last)[1:] or [last], cause)
        return gaps

    @cached_property
    def _standing(self) -> list[Placed]:
        """Every statement once. One that is in the folder replaces an earlier issue that is gone."""
        present = {filing.stamp for filing in self._present}
        gone = [filing for filing in self._filings if filing.stamp not in present]
        accepted = notes.ever_accepted(self.control, self.feed.key) if gone else set()
        reissued = {(filing.raw.name, filing.named_day) for filing in self._present if filing.named_day}
        standing = list(self._ours(self._present))
        slots = {placed.slot for placed in standing}
        for filing in reversed(gone):
            if filing.raw.sha256 in accepted and (filing.raw.name, filing.named_day) not in reissued:
                kept = [placed for placed in self._ours([filing]) if placed.slot not in slots]
                standing += kept
                slots.update(placed.slot for placed in kept)
        distinct: dict[Statement, Placed] = {}
        for placed in sorted(standing, key=lambda placed: (placed.day, placed.filing.raw.name)):
            distinct.setdefault(placed.statement, placed)
        return list(distinct.values())

    def _ours(self, filings: Iterable[Filing]) -> Iterator[Placed]:
        account = None if self.feed.platform else self.feed.expected(None).account
        for filing in filings:
            for position, statement in enumerate(filing.statements):
                if not account or proofs.is_account(account, statement.account):
                    yield Placed(statement, filing, position)

    @cached_property
    def _refused(self) -> list[Filing]:
        def judged(filing: Filing) -> Filing:
            if filing.error or any(self._ours([filing])):
                return filing
            found = ", ".join(sorted({statement.account for statement in filing.statements})) or "no account"
            return filing.but(
                error=f"{filing.raw.name}: it is of {found}, not {self.feed.expected(None).account}"
            )

        return [filing for filing in map(judged, self._present) if filing.error]

    @cached_property
    def _filings(self) -> list[Filing]:
        return notes.read_filings(self.control, self.feed.key)

    @cached_property
    def _present(self) -> list[Filing]:
        """The files that are in the folder now. Each is read only when it is new."""
        scope, known = self.feed.scope, {filing.stamp: filing for filing in self._filings}
        if is_dated(self.folder.source.path):
            days = self.feed.dates(scope.date_at(self.clock()))
            files = {file: day for day in days for file in self.folder.files(day)}
            return [known.get(folder.stamp(file)) or self._file(file, day) for file, day in files.items()]
        return [known.get(folder.stamp(f)) or self._file(f, None) for f in self.folder.files(scope.start)]

    def _file(self, file: Listed, named_day: date | None) -> Filing:
        lake, shelf = Lake(self.control.var), self.folder.shelf
        with TemporaryDirectory(dir=self.control.var / "locks") as scratch:
            raw = lake.archive(shelf.take(file, Path(scratch)).path, file.path, Path(scratch))
            filing = Filing(stamp=folder.stamp(file), raw=raw, named_day=named_day)
            try:
                filing = filing.but(
                    statements=self._statements(file.path, lake.raw(raw.sha256), Path(scratch))
                )
            except IncompleteError as error:
                filing = filing.but(error=str(error))
        notes.save_filing(self.control, self.feed.key, filing)
        return filing

    def _statements(self, name: str, path: Path, scratch: Path) -> tuple[Statement, ...]:
        reader, expected = (
            formats.load(self.folder.source.format),
            replace(self.feed.expected(None), scratch=scratch),
        )
        with naming(name):
            found = parts.of(name, unpack.gunzipped(path, scratch), reader, expected)
        return tuple(statement for part in found for statement in parts.statements(part, reader, expected))


def _distinct_names(filings: Iterable[Filing]) -> dict[Filing, str]:
    """A bank may write every statement under one name."""
    names: dict[Filing, str] = {}
    for filing in filings:
        name = filing.raw.name
        names[filing] = f"{name} ({filing.raw.sha256[:8]})" if name in names.values() else name
    return names


def _place_in_sequence(placed: Placed) -> tuple[date, int, int]:
    statement = placed.statement
    has_balances = statement.closing is not None
    return statement.closed_on if has_balances else date.min, statement.number or 0, statement.page


def _gap(before: Placed, after: Placed) -> str | None:
    old, new = before.statement, after.statement
    if before.slot == after.slot and old.opening == new.opening:
        return f"{before} and {after} differ; remove the wrong one"
    if old.number is not None and new.number is not None:
        skips_a_page = new.number == old.number and new.page > old.page + 1
        if new.number > old.number + 1 or skips_a_page:
            return f"the sequence has a gap between {before} and {after}; supply what is missing"
    if old.closing is not None and new.opening is not None and old.closing != new.opening:
        closing, opening = (to_major(balance, new.currency or "") for balance in (old.closing, new.opening))
        return f"{before} closes at {closing}, but {after} opens at {opening}; a statement is missing"
    return None
