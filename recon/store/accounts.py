"""Which scopes make up a merchant's channel accounts, and where each begins."""

from collections.abc import Sequence

from recon.model.day import Day
from recon.model.dialect import Dialect
from recon.model.digest import digest
from recon.model.errors import UsageError
from recon.model.flows import Balances
from recon.model.money import to_minor
from recon.model.scope import Scope
from recon.model.source import FileSource
from recon.store.config import CONFIG
from recon.store.workspace import Workspace


def is_stated(workspace: Workspace, scope: Scope) -> bool:
    """Whether its bill belongs in the merchant's statement. No money may be there twice."""
    if scope.matcher != "payout":
        return scope.matcher == "channel"
    return not any(
        other.channel == scope.channel or place_of(other, "bill") == place_of(scope, "bill")
        for other in workspace.scopes.values()
        if (other.merchant, other.matcher) == (scope.merchant, "channel")
    )


def place_of(scope: Scope, side: str) -> str:
    """Where a source's bytes come from, however they are then read."""
    source = scope.source(side)
    if isinstance(source, FileSource):
        return source.path
    settings = source.model_dump(exclude=set(Dialect.model_fields), exclude_defaults=True)
    return digest(settings, scope.sub_account, scope.token_env)


def opening(workspace: Workspace, scope: Scope) -> Balances:
    """The currencies of a block share its settings, and each balance counts in one of them."""
    if not scope.opening_balance:
        return {}
    platform = workspace.platforms.get(scope.key)
    known = {each.merchant for each in (platform.merchants if platform else [scope])}
    for name in sorted(scope.opening_balance.keys() - known):
        raise UsageError(f"{CONFIG}: opening_balance.{name}: the block of {scope.key} has no such merchant")
    alike = [s for s in workspace.sharing(scope, "bill") if s.opening_balance == scope.opening_balance]
    holders = {each.currency: each for each in alike}
    return {
        currency: to_minor(amount, currency)
        for currency, amount in scope.opening_balance.get(scope.merchant, {}).items()
        if amount and holders.get(currency, alike[0]).key == scope.key
    }


def own_days(scope: Scope, days: Sequence[Day]) -> list[Day]:
    """Without those that were run before `start` or `end` was moved past them, unless they are signed."""
    return [day for day in days if day.closed or scope.has(day.business_date)]
