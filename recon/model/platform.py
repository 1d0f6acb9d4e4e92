"""A platform: one block of `recon.toml` for many sub-merchants."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import combinations

from recon.model.api import JsonApi, WechatApi
from recon.model.kinds import Side
from recon.model.scope import UNCLAIMED, Merchant, Scope, Source
from recon.model.source import FileSource, SqlSource

MAX_MERCHANTS = 100_000


@dataclass(frozen=True)
class Platform:
    merchants: tuple[Merchant, ...]
    account: str | None
    shared: tuple[Side, ...]
    """The sides whose one source has every sub-merchant's rows."""

    @classmethod
    def of(cls, block: Scope, merchants: Sequence[Merchant]) -> "Platform":
        platform = cls(
            tuple(merchants), block.account, tuple(s for s in block.sides if is_shared(block.source(s)))
        )
        platform._check()
        return platform

    def scopes(self, block: Scope) -> list[Scope]:
        """`block` has the settings that all share. It becomes the scope of the unclaimed rows."""
        own = [block.model_copy(update=dict(merchant)) for merchant in self.merchants]
        start = min(merchant.start for merchant in self.merchants)
        end = block.end and max(merchant.end or block.end for merchant in (block, *self.merchants))
        rest = block.model_copy(update={"start": start, "end": end})
        return [*own, rest] if self.shared else own

    def marks(self, merchant: Merchant) -> set[str]:
        """What a merchant's rows may give as their sub-account. The platform's own rows give none."""
        is_platform = merchant.sub_account == self.account
        return {merchant.merchant, merchant.sub_account or merchant.merchant, *([""] if is_platform else [])}

    def gone_by(self, day: date) -> set[str]:
        """The marks whose every merchant has left before this day."""
        staying = {mark for m in self.merchants if day <= (m.end or date.max) for mark in self.marks(m)}
        return {mark for merchant in self.merchants for mark in self.marks(merchant)} - staying

    def _check(self) -> None:
        holders: dict[str, list[Merchant]] = {}
        for merchant in self.merchants:
            if merchant.merchant == UNCLAIMED:
                raise ValueError(f"the name {UNCLAIMED} is kept for the rows that no merchant claims")
            if not merchant.sub_account:
                raise ValueError(f"{merchant.merchant} has no sub_account")
            for mark in self.marks(merchant):
                holders.setdefault(mark, []).append(merchant)
        for mark, merchants in holders.items():
            for one, other in combinations(merchants, 2):
                if max(one.start, other.start) <= min(one.end or date.max, other.end or date.max):
                    raise ValueError(f"{one.merchant} and {other.merchant} would both claim {mark}")


def with_own_paths(scope: Scope) -> Scope:
    """The scope with its names in place of {merchant} and {sub_account}."""

    def filled(pattern: str | None) -> str | None:
        if pattern and "{sub_account}" in pattern and not scope.sub_account and not scope.is_unclaimed:
            raise ValueError(f"{pattern} needs the scope's sub_account")
        names = {"{merchant}": scope.merchant, "{sub_account}": glob.escape(scope.sub_account or "")}
        return pattern and _PLACEHOLDER.sub(lambda found: names[found[0]], pattern)

    def own(source: Source) -> Source:
        if isinstance(source, FileSource) and _PLACEHOLDER.search(f"{source.path}{source.manifest}"):
            return source.model_copy(
                update={"path": filled(source.path), "manifest": filled(source.manifest)}
            )
        return source

    sources = {name: own(source) for name, source in scope.sources.items()}
    return scope.model_copy(update={"sources": sources})


_PLACEHOLDER = re.compile(r"\{(merchant|sub_account)\}")


def is_shared(source: Source) -> bool:
    match source:
        case FileSource():
            return not _PLACEHOLDER.search(source.path)
        case SqlSource():
            return not re.search(r"(?<![:\w]):sub_account\b", source.query)
        case JsonApi():
            return "sub_account" not in source.placeholders
    # A service provider's WeChat bill lists all its sub-merchants. Other channels answer for one.
    return isinstance(source, WechatApi)
