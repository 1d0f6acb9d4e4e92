"""A workspace is a folder with `recon.toml`, and Recon's data in `var/` beside it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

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

    @classmethod
    def open(cls, root: Path | str | None = None) -> "Workspace":
        root = locate(root)
        workspace = cls(root, root / "var", {}, {})
        for scope, platform in config.read(root):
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

    def sharing(self, scope: Scope, side: Side) -> list[Scope]:
        """The merchant's currencies that read this same source, in the order of recon.toml."""
        siblings = self._accounts[scope.merchant, scope.channel]
        return [other for other in siblings if other.source(side) == scope.source(side)]

    @cached_property
    def _accounts(self) -> dict[tuple[str, str], list[Scope]]:
        accounts: dict[tuple[str, str], list[Scope]] = {}
        for scope in self.scopes.values():
            accounts.setdefault((scope.merchant, scope.channel), []).append(scope)
        return accounts
