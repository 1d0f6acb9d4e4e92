"""Money is an integer of minor units. Decimals appear only at the edges."""

from decimal import Decimal

from iso4217 import Currency

EXPONENTS: dict[str, int] = {
    currency.code: currency.exponent for currency in Currency if currency.exponent is not None
}


def known_currency(code: str) -> str:
    if code.upper() not in EXPONENTS:
        raise ValueError(f"{code!r} is not an ISO 4217 code such as CNY")
    return code.upper()


def to_major(amount_minor: int, currency: str) -> Decimal:
    return Decimal(amount_minor).scaleb(-EXPONENTS[currency])


def to_minor(amount: Decimal, currency: str) -> int:
    scaled = amount.scaleb(EXPONENTS[currency])
    if scaled != scaled.to_integral_value():
        raise ValueError(f"{amount} has more decimals than {currency} has")
    return int(scaled)
