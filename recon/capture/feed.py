"""A source as one scope reads it. Nothing here opens a file, and naming one loads no Polars."""

from dataclasses import astuple, dataclass, replace
from datetime import date
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from recon import formats
from recon.model.api import HttpSource
from recon.model.day import dates
from recon.model.digest import digest
from recon.model.kinds import Side
from recon.model.layout import Layout
from recon.model.platform import Platform
from recon.model.scope import Scope, Source
from recon.model.source import FileSource
from recon.model.window import Window
from recon.store.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

    from recon.formats.contract import Expected

# Raise this when the same bytes and settings would give other entries or another verdict.
READER_VERSION = 3
# These say how to get at the rows, and not which rows or how they are read.
_ACCESS = {
    *("quiet_seconds", "reread_days", "timeout_seconds", "requests_per_second"),
    *("known_hosts", "key_file", "login_password_env", "serial_no", "public_key_file", "public_key_id"),
}


class Among(NamedTuple):
    values: tuple[str, ...] = ()
    is_inverted: bool = True

    def has(self, value: str) -> bool:
        return (value in self.values) != self.is_inverted

    def test(self, column: "pl.Expr") -> "pl.Expr":
        return column.is_in(self.values) != self.is_inverted


class Claim(NamedTuple):
    """Which rows of a source are a scope's on one day. Every row is exactly one scope's."""

    currencies: Among
    sub_accounts: Among
    is_by_settlement: bool = False
    """A payout holds what was settled in its currency, whatever the customers paid in."""

    @property
    def rows(self) -> "pl.Expr":
        import polars as pl

        currency = (
            pl.coalesce("settled_currency", "currency") if self.is_by_settlement else pl.col("currency")
        )
        in_currency = self.currencies.test(currency.cast(pl.String))
        return in_currency & self.sub_accounts.test(pl.col("sub_account").fill_null(""))


@dataclass(frozen=True)
class Feed:
    workspace: Workspace
    scope: Scope
    side: Side

    @cached_property
    def source(self) -> Source:
        return self.scope.source(self.side)

    @cached_property
    def platform(self) -> Platform | None:
        """The platform whose sub-merchants all read this source, if they do."""
        platform = self.workspace.platforms.get(self.scope.key)
        return platform if platform and self.side in platform.shared else None

    @property
    def sub_account(self) -> str | None:
        return None if self.platform else self.scope.sub_account

    @property
    def token_env(self) -> str | None:
        return self.scope.token_env if isinstance(self.source, HttpSource) and not self.platform else None

    @cached_property
    def is_void(self) -> bool:
        """Where each sub-merchant has a source of its own, no row is unclaimed."""
        return self.scope.is_unclaimed and not self.platform

    @property
    def is_live(self) -> bool:
        return not self.is_void and not isinstance(self.source, FileSource)

    @cached_property
    def is_polled(self) -> bool:
        """A look may take long: it crosses a network, or reads new statements."""
        if isinstance(self.source, FileSource):
            return not self.is_void and bool(self.source.origin or formats.is_serial(self.source.format))
        return self.is_live

    @property
    def indexed_side(self) -> Side | None:
        """Only rows that are paired are looked up by their ids."""
        return self.side if self.scope.is_pairing else None

    @property
    def reads_today(self) -> bool:
        """An API's pages would shift while the day goes on."""
        return self.scope.is_incremental and not isinstance(self.source, HttpSource)

    @property
    def is_shared(self) -> bool:
        return bool(self.platform) or len(self._siblings) > 1

    @property
    def server(self) -> str:
        """Equal for the sources that one outage takes down together."""
        return self.source.origin if isinstance(self.source, FileSource) else digest(self.source)

    @cached_property
    def key(self) -> str:
        """Equal for the scopes that can share a capture."""
        if self.is_void:
            return digest(None)
        settings = self.source.model_dump(exclude_defaults=True, exclude=_ACCESS)
        whose = self.scope.account, self.sub_account, self.token_env, bool(self.platform)
        reading = self.scope.timezone, self._default_currency, astuple(self._layout), *sorted(self._wants)
        return digest(READER_VERSION, settings, whose, *reading)

    @cached_property
    def readers(self) -> list[Scope]:
        return self.workspace.readers(self.scope, self.side)

    def dates(self, last: date) -> list[date]:
        """The days on which any scope reads this source."""
        end = max(reader.end or date.max for reader in self.readers)
        return dates(min(reader.start for reader in self.readers), min(last, end))

    def window(self, day: date) -> Window:
        return Window(day, self.scope.timezone)

    def expected(self, day: date | None) -> "Expected":
        from recon.formats.contract import Expected

        account = self.sub_account or self.scope.account
        return Expected(
            day,
            account,
            self._default_currency,
            self.scope.timezone,
            self.source,
            bool(self.platform),
            self._wants,
            self._layout,
        )

    def claim(self, day: date) -> Claim:
        # A currency that no scope has on this day stays with the first.
        first, *others = [s.currency for s in self._siblings if s.has(day)] or [self.scope.currency]
        is_first = self.scope.currency == first
        currencies = Among(tuple(others)) if is_first else Among((self.scope.currency,), is_inverted=False)
        is_by_settlement = "ref_id" in self._wants
        if not (platform := self.platform):
            return Claim(currencies, Among(), is_by_settlement)
        merchants = platform.merchants if self.scope.is_unclaimed else [self.scope]
        marks = sorted(
            mark for merchant in merchants if merchant.has(day) for mark in platform.marks(merchant)
        )
        return Claim(currencies, Among(tuple(marks), is_inverted=self.scope.is_unclaimed), is_by_settlement)

    @property
    def _wants(self) -> frozenset[Literal["method", "ref_id", "memo"]]:
        if self.scope.matcher == "payout":
            return frozenset(["ref_id" if self.side == "bill" else "memo"])
        by_method = self.side == "bill" and any(rule.methods for rule in self.scope.fees)
        return frozenset(["method"] if by_method else [])

    @property
    def _layout(self) -> Layout:
        layout = self.scope.layout(self.side)
        if self.scope.is_pairing or self.scope.matcher == "payout":
            return layout
        return replace(layout, currencies=tuple(sorted(scope.currency for scope in self._siblings)))

    @cached_property
    def _siblings(self) -> list[Scope]:
        return self.workspace.sharing(self.scope, self.side)

    @property
    def _default_currency(self) -> str | None:
        """Rows that several currencies share must say which they are in."""
        return self.scope.currency if len(self._siblings) == 1 else None


def claims_digest(feeds: list[Feed], day: date) -> str:
    return digest([feed.claim(day) for feed in feeds])
