"""A source as one scope reads it on one date. Nothing here opens a file."""

from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatch
from functools import cached_property

from recon.capture import folder
from recon.model.day import Snapshot
from recon.model.digest import digest
from recon.model.kinds import Side
from recon.model.scope import Scope
from recon.model.source import Source
from recon.store.workspace import Workspace

# Raise this when the same bytes and settings would give other entries or another verdict.
READER_VERSION = 1


@dataclass(frozen=True)
class Feed:
    workspace: Workspace
    scope: Scope
    side: Side

    @property
    def source(self) -> Source:
        return self.scope.source(self.side)

    @cached_property
    def _starts(self) -> dict[str, date]:
        """When each currency that shares this source begins. Empty if none does."""
        sharing = self.workspace.sharing(self.scope, self.side)
        return {scope.currency: scope.start for scope in sharing} if len(sharing) > 1 else {}

    @property
    def default_currency(self) -> str | None:
        """Shared rows must say which currency they are in."""
        return None if self._starts else self.scope.currency

    def claims(self, currency: str, day: date) -> bool:
        """Every row is some scope's. A currency that none has on this day stays with the first."""
        started = [code for code, start in self._starts.items() if start <= day] or [self.scope.currency]
        return self.scope.currency == (currency if currency in started else started[0])

    @cached_property
    def key(self) -> str:
        """Equal for the scopes that can share a capture."""
        settings = self.source.model_dump(exclude_defaults=True, exclude={"quiet_seconds"})
        scope = self.scope
        return digest(READER_VERSION, settings, scope.account, scope.timezone, self._starts or scope.currency)

    def look(self, day: date) -> folder.Delivery:
        return folder.look(self.workspace.root, self.source, day)

    def would_find(self, name: str, day: date) -> bool:
        pattern = self.source.path.format(date=day).replace("**/", "*")
        return fnmatch(name, pattern) or fnmatch(name, f"{pattern}.gz")

    def is_unchanged(self, snapshot: Snapshot, delivery: folder.Delivery) -> bool:
        """Files may be taken out of the inbox once they are archived: that changes nothing."""
        if snapshot.source != self.key:
            return False
        if snapshot.verdict == "complete":
            return set(delivery.stamps) <= set(snapshot.stamps)
        return delivery.stamps == snapshot.stamps or not delivery.files
