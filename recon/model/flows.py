"""Money through a channel account, in the lines of a merchant's statement."""

from collections import Counter
from typing import Literal, get_args

from recon.model.kinds import Kind

Line = Literal[
    "payments",
    "refunds",
    "chargebacks",
    "transfers",
    "discounts",
    "conversions",
    "fees",
    "payouts",
    "adjustments",
    "unknown",
    "corrections",
]
LINES: tuple[Line, ...] = get_args(Line)

# The matchers whose first source is a channel's bill.
BILLED = ("channel", "payout")

Flows = dict[str, dict[Line, int]]
"""By currency. Money into the account is positive, and no line is zero."""
Balances = dict[str, int]

_LINE_OF: dict[str, Line] = {
    "payment": "payments",
    "credit": "payments",
    "refund": "refunds",
    "chargeback": "chargebacks",
    "transfer": "transfers",
    "debit": "transfers",
    "fee": "fees",
    "payout": "payouts",
    "adjustment": "adjustments",
}


def line_of(kind: Kind) -> Line:
    return _LINE_OF.get(kind.removesuffix("_reversal"), "unknown")


def total(*parts: Flows) -> Flows:
    sums = Counter[tuple[str, Line]]()
    for part in parts:
        for currency, lines in part.items():
            for line, amount in lines.items():
                sums[currency, line] += amount
    flows: Flows = {}
    for (currency, line), amount in sorted(sums.items()):
        if amount:
            flows.setdefault(currency, {})[line] = amount
    return flows


def negated(flows: Flows) -> Flows:
    return {currency: {line: -amount for line, amount in lines.items()} for currency, lines in flows.items()}


def after(balances: Balances, flows: Flows) -> Balances:
    moved = {code: balances.get(code, 0) + sum(flows.get(code, {}).values()) for code in {*balances, *flows}}
    return {code: amount for code, amount in sorted(moved.items()) if amount}


def correcting(stated: Balances, actual: Balances) -> Flows:
    gaps = {code: actual.get(code, 0) - stated.get(code, 0) for code in {*stated, *actual}}
    return total({code: {"corrections": gap} for code, gap in gaps.items()})
