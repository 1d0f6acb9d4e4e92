"""Raw files go into a bundle whole, so whoever gets it must see every merchant whose rows they may hold."""

import json
from functools import cached_property

import polars as pl

from recon.desk.desk import Desk
from recon.model.closing import Closing, SignedDay
from recon.model.errors import NotAllowedError
from recon.model.oversight import User
from recon.model.scope import Scope
from recon.model.ticket import Ticket
from recon.reports.bundle_desk import Entries
from recon.store import parquet
from recon.store.accounts import place_of


class Sharing:
    def __init__(self, desk: Desk, closing: Closing) -> None:
        self._desk, self._closing = desk, closing
        self._limited = desk.user if desk.user and desk.user.merchants is not None else None

    def must_be_own(self, days: list[SignedDay]) -> None:
        if not (user := self._limited):
            return
        for key in dict.fromkeys(day.scope for day in days):
            own = [day for day in days if day.scope == key]
            if (
                self._reads_with_others(self._desk.scope(key))
                or any(map(self._has_others_files, own))
                or not user.sees(self._named_in(own))
            ):
                raise _refusal(key, user)

    def must_see_evidence(self, ticket: Ticket, entries: Entries) -> None:
        """A ticket may be older than the period, and its entries have all the evidence that it ever had."""
        if not (user := self._limited):
            return
        for entry in entries:
            other = (json.loads(entry["changes"]).get("evidence") or {}).get("other_scope")
            if other and not user.sees([other.partition("/")[0]]):
                raise _refusal(ticket.scope, user)

    def _reads_with_others(self, scope: Scope) -> bool:
        """What `where` leaves out of a file may be anybody's."""
        workspace = self._desk.run.workspace
        return any(
            scope.source(side).where
            or place_of(scope, side) in self._their_places
            or any(reader.key not in self._desk.scopes for reader in workspace.readers(scope, side))
            for side in scope.sides
        )

    def _has_others_files(self, day: SignedDay) -> bool:
        """The settings may have been otherwise when the day was captured."""
        # Files without rows are the same for everybody.
        filled = [each for each in day.closed.snapshots.values() if each.entries and each.entries.rows]
        return any(file.sha256 in self._their_files for each in filled for file in each.files)

    def _named_in(self, days: list[SignedDay]) -> set[str]:
        """A scope_mismatch shows the other scope's row."""
        if not (paths := [path for day in days for path in day.closed.result.cases]):
            return set()
        others = parquet.scan(self._desk.run.lake, *paths).select(pl.col("other_scope").drop_nulls().unique())
        return {key.partition("/")[0] for key in others.collect().to_series()}

    @cached_property
    def _their_places(self) -> set[str]:
        unseen = (s for key, s in self._desk.run.workspace.scopes.items() if key not in self._desk.scopes)
        return {place_of(scope, side) for scope in unseen for side in scope.sides}

    @cached_property
    def _their_files(self) -> set[str]:
        control, closing = self._desk.control, self._closing
        return {
            file.sha256
            for key in control.generations()
            if key not in self._desk.scopes
            for day in control.days([key], closing.first_date, closing.last_date)
            for version in (day, day.as_reported())
            for snapshot in version.snapshots.values()
            for file in snapshot.files
        }


def _refusal(key: str, user: User) -> NotAllowedError:
    return NotAllowedError(
        f"the files of {key} may hold rows of a merchant that {user.id} does not see; "
        "ask someone who sees every merchant"
    )
