"""Who may decide, and what they have paused, held and released."""

from collections.abc import Iterable
from datetime import date, datetime
from typing import Literal

from recon.model.day import Record
from recon.model.errors import RoleError
from recon.model.kinds import ROLES, Role
from recon.model.ticket import Entity

# The actor of what Recon does by itself. No user can have this name.
RECON = "(recon)"

AlertType = Literal[
    "late_bill",
    "incomplete_bill",
    "difference",
    "shortage",
    "flood",
    "rate_jump",
    "sla_breach",
    "backlog",
    "stuck_action",
    "failed_fix",
    "daily_report",
]


class User(Entity):
    role: Role
    token_sha256: str | None
    """None once the user has been removed."""
    merchants: tuple[str, ...] | None = None
    """Whose money they see and work on. None is everyone's."""

    def sees(self, merchants: Iterable[str]) -> bool:
        return self.merchants is None or set(merchants) <= set(self.merchants)

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def must_be(self, role: Role) -> None:
        if not self.has(role):
            raise RoleError(f"this takes the role {role}, and {self.id} is only {self.role}")


class Switch(Entity):
    is_on: bool = False


class Hold(Entity):
    """What a merchant was last told of one currency."""

    holds_all: bool = False
    amount: int = 0
    number: int = 0


class Release(Entity):
    merchant: str
    reasons: tuple[str, ...]
    """It lifts only what held the payout when it was asked for."""
    until: datetime
    signers: tuple[str, ...]

    @property
    def concerns(self) -> set[str]:
        return {self.merchant}


class Digest(Record):
    """What a daily report has beyond its figures."""

    statuses: dict[str, int]
    at_risk: dict[str, int]
    """By currency."""
    late: tuple[tuple[str, date], ...]
    incomplete: tuple[tuple[str, date], ...]


class Cause(Record):
    """One reason to alert. It has no free text, so no account number or customer's data can get in."""

    key: str
    type: AlertType
    merchant: str
    category: str | None = None
    scope: str | None = None
    business_date: date | None = None
    ticket_id: str | None = None
    amount: int | None = None
    level: int = 0
    figures: dict[str, int | str] = {}
    digest: Digest | None = None
