"""Batches and bank statements. Their sequence, and not the calendar, proves that none is missing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from recon import formats
from recon.capture import folder
from recon.capture.delivery import Arrival, Delivery, Errand, Sighting, nothing
from recon.capture.feed import Feed
from recon.capture.folder import Folder
from recon.capture.remote import Listed
from recon.formats.contract import naming
from recon.formats.readers import parts, proofs, unpack
from recon.model.day import RawFile, dates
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
    def series(self) -> tuple[str, str | None]:
        return self.statement.account, self.statement.currency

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
            return nothing(self._doubt(day))
        lake, names = Lake(self.control.var), _distinct_names(picks)
        stamps = (digest([(filing.raw.sha256, positions) for filing, positions in picks.items()]),)
        statements = {names[filing]: positions for filing, positions in picks.items()}

        def fetch(errand: Errand) -> Delivery:
            files = (Arrival(name, lake.lend_raw(f.raw.sha256, errand.folder)) for f, name in names.items())
            return Delivery(stamps, tuple(files), statements=statements)

        return Sighting(stamps, fetch)

    def _awaited(self, day: date) -> str | None:
        """Only a later statement shows that a day had none."""
        if not self._latest:
            return f"no file matches {self.folder.source.path.format(date=day)}"
        lagging = [latest for latest in self._latest if latest.day < day]
        gone = self.feed.platform.gone_by(day) if lagging and self.feed.platform else set()
        for latest in lagging:
            account = latest.statement.account
            if account not in gone or len(lagging) == len(self._latest):
                return (
                    f"{account} has nothing after {latest}; its next one will show whether this day has any"
                )
        return None

    def _doubt(self, day: date) -> str | None:
        """Nothing shows that no statement came before the earliest, unless it opens its account."""
        earliest = self._by_day[min(self._by_day)][0]
        is_first = earliest.statement.number == 1 and not earliest.statement.opening
        if is_first or earliest.day - day <= self._grace:
            return None
        return f"the statements before {earliest} have not arrived"

    @cached_property
    def _grace(self) -> timedelta:
        return timedelta(max(scope.longest_grace_days for scope in self.feed.readers))

    @cached_property
    def _latest(self) -> list[Placed]:
        """Of each sequence that days wait for. One in a currency that no scope has may lie dormant."""
        latest = {p.series: p for day in sorted(self._by_day) for p in self._by_day[day]}.values()
        currencies = {None, *(scope.currency for scope in self.feed.readers)}
        return [placed for placed in latest if placed.statement.currency in currencies] or list(latest)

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
            series[placed.series].append(placed)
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
            has_run = filing.is_inherited or filing.raw.sha256 in accepted
            if has_run and (filing.raw.name, filing.named_day) not in reissued:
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
        if not (known := notes.read_filings(self.control, self.feed.key)):
            known = [self._read(filing) for filing in self._inherited()]
            notes.save_filings(self.control, self.feed.key, known)
        return known

    def _inherited(self) -> list[Filing]:
        """New settings begin with the files of the days that have run, which may have left the folder."""
        feed, pattern = self.feed, self.folder.source.path
        found: dict[str, Filing] = {}
        days = self.control.days([scope.key for scope in feed.readers])
        for day in sorted(days, key=lambda day: day.business_date):
            snapshot = day.snapshots.get(feed.side)
            for raw in snapshot.files if snapshot and snapshot.verdict == "complete" else ():
                name = re.sub(rf" \({raw.sha256[:8]}\)$", "", raw.name)
                if raw.sha256 not in found and folder.would_find(pattern, day.business_date, name):
                    found[raw.sha256] = Filing(
                        stamp=raw.sha256,
                        raw=raw.but(name=name),
                        named_day=day.business_date if is_dated(pattern) else None,
                        is_inherited=True,
                    )
        return list(found.values())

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
        with self._scratch() as scratch:
            raw = lake.archive(shelf.take(file, Path(scratch)).path, file.path, Path(scratch))
        filing = self._read(Filing(stamp=folder.stamp(file), raw=raw, named_day=named_day))
        notes.save_filings(self.control, self.feed.key, [filing])
        return filing

    def _read(self, filing: Filing) -> Filing:
        with self._scratch() as scratch:
            try:
                return filing.but(statements=self._statements(filing.raw, Path(scratch)))
            except IncompleteError as error:
                return filing.but(error=str(error))

    def _scratch(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory(dir=self.control.var / "locks")

    def _statements(self, raw: RawFile, scratch: Path) -> tuple[Statement, ...]:
        name, path = raw.name, Lake(self.control.var).lend_raw(raw.sha256, scratch)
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
