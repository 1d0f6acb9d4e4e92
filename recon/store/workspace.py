"""A workspace is a folder with `recon.toml`, and Recon's data in `var/` beside it."""

import fnmatch
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from recon.model.api import HttpSource
from recon.model.console_settings import Console
from recon.model.desk_settings import Alerts
from recon.model.digest import digest
from recon.model.errors import UsageError
from recon.model.kinds import Side
from recon.model.platform import Platform
from recon.model.scope import Scope
from recon.store import config
from recon.store.config import CONFIG

_NAMED_SCOPES = 10


def locate(root: Path | str | None = None) -> Path:
    return Path(root or os.environ.get("RECON_WORKSPACE") or ".").resolve()


def some_of(keys: Iterable[str]) -> str:
    first = list(islice(keys, _NAMED_SCOPES + 1))
    return ", ".join(first[:_NAMED_SCOPES]) + (" and more" if first[_NAMED_SCOPES:] else "")


@dataclass(frozen=True)
class Workspace:
    root: Path
    var: Path
    scopes: dict[str, Scope]
    platforms: dict[str, Platform]
    """By the key of each of their scopes."""
    alerts: Alerts
    console: Console

    @classmethod
    def open(cls, root: Path | str | None = None) -> "Workspace":
        root = locate(root)
        alerts, console, scopes = config.read(root)
        workspace = cls(root, root / "var", {}, {}, alerts, console)
        for scope, platform in scopes:
            if workspace.scopes.setdefault(scope.key, scope) is not scope:
                raise UsageError(f"{root / CONFIG}: the scope {scope.key} is given twice")
            if platform:
                workspace.platforms[scope.key] = platform
        return workspace

    def select(self, keys: Sequence[str]) -> list[Scope]:
        """The named scopes, or all of them."""
        for key in keys:
            if key not in self.scopes:
                raise UsageError(f"there is no scope {key}; {CONFIG} has {some_of(self.scopes)}")
        return [self.scopes[key] for key in dict.fromkeys(keys or self.scopes)]

    def matching(self, globs: Sequence[str]) -> list[Scope]:
        return self.select([key for glob in globs for key in fnmatch.filter(self.scopes, glob) or [glob]])

    def sharing(self, scope: Scope, side: Side) -> list[Scope]:
        """The merchant's currencies that read this same source, in the order of recon.toml."""
        siblings = self._accounts[scope.merchant, scope.channel]
        alike = [
            other
            for other in siblings
            if other.names == scope.names and other.source(side) == scope.source(side)
        ]
        if isinstance(scope.source(side), HttpSource):  # An API answers for whoever asks.
            return [other for other in alike if self._whose(other, side) == self._whose(scope, side)]
        return alike

    def readers(self, scope: Scope, side: Side) -> list[Scope]:
        """The scopes of any merchant that read this same source for the same account."""
        return self._readers[self._place(scope, side)]

    def _whose(self, scope: Scope, side: Side) -> tuple[str | None, ...]:
        platform = self.platforms.get(scope.key)
        is_shared = platform and side in platform.shared
        return (scope.account,) if is_shared else (scope.account, scope.sub_account, scope.token_env)

    def _place(self, scope: Scope, side: Side) -> str:
        return digest(scope.source(side), self._whose(scope, side))

    @cached_property
    def _readers(self) -> dict[str, list[Scope]]:
        readers: dict[str, list[Scope]] = {}
        for scope in self.scopes.values():
            for side in scope.sides:
                readers.setdefault(self._place(scope, side), []).append(scope)
        return readers

    @cached_property
    def _accounts(self) -> dict[tuple[str, str], list[Scope]]:
        accounts: dict[tuple[str, str], list[Scope]] = {}
        for scope in self.scopes.values():
            accounts.setdefault((scope.merchant, scope.channel), []).append(scope)
        return accounts
