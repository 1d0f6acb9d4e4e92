"""A source as one scope reads it on one date. Nothing here opens a file."""

from dataclasses import dataclass
from datetime import date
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
    def currencies(self) -> list[str]:
        return self.workspace.currencies_sharing(self.scope, self.side)

    @property
    def default_currency(self) -> str | None:
        """Shared rows must say which currency they are in."""
        return self.scope.currency if len(self.currencies) == 1 else None

    @cached_property
    def key(self) -> str:
        """Equal for the scopes that can share a capture."""
        settings = self.source.model_dump(exclude_defaults=True, exclude={"quiet_seconds"})
        return digest(READER_VERSION, settings, self.scope.account, self.scope.timezone, self.currencies)

    def look(self, day: date) -> folder.Delivery:
        return folder.look(self.workspace.root, self.source, day)

    def is_unchanged(self, snapshot: Snapshot, delivery: folder.Delivery) -> bool:
        """An inbox may be emptied once its files are archived: that changes nothing."""
        return snapshot.source == self.key and (snapshot.stamp == delivery.stamp or not delivery.files)
