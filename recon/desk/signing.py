"""What the signers of a close put their names to: each of its days, as it will stay."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from recon.desk.desk import Desk
from recon.model.closing import Closing, SignedDay
from recon.model.day import Closed, RawFile, Snapshot
from recon.model.scope import Scope
from recon.store import accounts, balances, open_items

FILE = "signed.jsonl"


class Draft:
    """It is made before the transaction that uses it, which then reads only the scopes that have moved."""

    def __init__(self, desk: Desk, closing: Closing) -> None:
        self._desk, self._closing = desk, closing
        self._generations: dict[str, int] = {}
        self._lines: dict[str, list[bytes]] = {key: [] for key in closing.scopes}
        self.digest()

    def digest(self) -> str:
        """Of the days as they are now."""
        generations, sha256 = self._desk.control.generations(), hashlib.sha256()
        for key in self._lines:
            if generations.get(key) != self._generations.get(key):
                days = _signed_days(self._desk, self._desk.scope(key), self._closing)
                self._lines[key] = [
                    day.model_dump_json(exclude_defaults=True).encode() + b"\n" for day in days
                ]
            sha256.update(b"".join(self._lines[key]))
        self._generations = generations
        return sha256.hexdigest()

    def days(self, key: str) -> list[SignedDay]:
        return [SignedDay.model_validate_json(line) for line in self._lines[key]]

    def archive(self) -> RawFile:
        run = self._desk.run
        with TemporaryDirectory(dir=run.scratch) as scratch:
            with (path := Path(scratch) / FILE).open("wb") as file:
                file.writelines(line for lines in self._lines.values() for line in lines)
            return run.lake.archive(path, FILE, Path(scratch))


def _signed_days(desk: Desk, scope: Scope, closing: Closing) -> Iterator[SignedDay]:
    days = desk.control.days([scope.key], last=closing.last_date)
    proofs = {line.business_date: (line, so_far) for line, so_far in open_items.roll(days)}
    workspace = desk.run.workspace
    bookings = dict(balances.roll(accounts.own_days(scope, days), accounts.opening(workspace, scope)))
    stated = accounts.is_stated(workspace, scope)
    for day in days:
        on = day.business_date
        if on < closing.first_date or not scope.has(on) or not day.result:
            continue
        closed = day.closed or Closed(
            closing_id=closing.id,
            version=day.version,
            snapshots={side: _lasting(snapshot) for side, snapshot in day.snapshots.items()},
            lookup=day.lookup and _lasting(day.lookup),
            imports=day.imports,
            result=day.result,
            proof=proofs[on][0],
            so_far=proofs[on][1],
            booking=bookings[on],
            is_stated=stated,
            through=closing.last_date if on == scope.end else on,
        )
        yield SignedDay(scope=scope.key, business_date=on, closed=closed)


def _lasting(snapshot: Snapshot) -> Snapshot:
    """Without what changes when a source is only asked again, and without the digest of its settings."""
    return snapshot.but(source="", stamps=(), asked_at=None, read_at=None, failure=None)
