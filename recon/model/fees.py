"""What the contract with a channel says that it may charge."""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from recon.model.money import to_minor
from recon.model.settings import OneOrMore, Settings

PERCENT_PLACES = 6

Rounding = Literal["half_up", "half_even", "up", "down"]
Percent = Annotated[Decimal, Field(ge=0, le=100, decimal_places=PERCENT_PLACES)]
Money = Annotated[Decimal, Field(ge=0, lt=10**12)]
Methods = Annotated[OneOrMore, AfterValidator(lambda names: tuple(name.strip().lower() for name in names))]


class Tier(Settings):
    """From this amount on, these replace the rule's own for the whole payment."""

    at_least: Money
    percent: Percent | None = None
    fixed: Money | None = None


class FeeRule(Settings):
    since: date
    methods: Methods | None = None
    percent: Percent = Decimal(0)
    fixed: Money = Decimal(0)
    minimum: Money = Decimal(0)
    cap: Money | None = None
    tiers: tuple[Tier, ...] = ()
    rounding: Rounding = "half_up"
    refund_returns_fee: bool | None = None
    tolerance: Money = Decimal(0)

    @model_validator(mode="after")
    def _gives_one_fee(self) -> Self:
        if self.cap is not None and self.cap < self.minimum:
            raise ValueError("cap is below minimum")
        bounds = [tier.at_least for tier in self.tiers]
        if bounds != sorted(set(bounds)):
            raise ValueError("tiers must rise by at_least")
        return self

    @property
    def is_proportional(self) -> bool:
        """Only then does a refund's amount tell its share of the payment's fee."""
        return not (self.fixed or self.minimum or self.tiers) and self.cap is None


def check_schedule(rules: Sequence[FeeRule], currency: str) -> None:
    covered: set[tuple[date, str | None]] = set()
    for number, rule in enumerate(rules, 1):
        claimed: set[tuple[date, str | None]] = {(rule.since, method) for method in rule.methods or [None]}
        if claimed & covered:
            raise ValueError(f"fees.{number}: an earlier rule has the same since and method")
        covered |= claimed
        in_tiers = (amount for tier in rule.tiers for amount in (tier.at_least, tier.fixed))
        for amount in filter(None, (rule.fixed, rule.minimum, rule.cap, rule.tolerance, *in_tiers)):
            try:
                to_minor(amount, currency)
            except ValueError as error:
                raise ValueError(f"fees.{number}: {error}") from None
