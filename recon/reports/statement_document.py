"""A statement as tables, for the xlsx and HTML writers."""

from collections.abc import Iterator
from decimal import Decimal

from recon import words
from recon.model.flows import LINES, Line
from recon.model.money import to_major
from recon.reports.statement import Period, Statement
from recon.reports.tables import Badge, Document, Table
from recon.words import Language

_ALWAYS: tuple[Line, ...] = ("payments", "refunds", "fees", "payouts")


def document(statement: Statement, language: Language = "en") -> Document:
    _ = words.of(language).gettext
    lines, names = shown_lines(statement), labels(language)
    header = (_("Opening balance"), *(names[line] for line in lines), _("Closing balance"))
    summary = Table(
        _("Channel accounts"),
        (_("Channel"), _("Currency"), *header),
        [(a.channel, a.currency, *figures(a, lines, a.currency)) for a in statement.accounts],
        note=_("As the channels' bills have it, counted from the first day. Money coming in is positive."),
        empty=_("No account had begun by the end of this period."),
    )
    daily = [
        Table(
            f"{account.channel} {account.currency}",
            (_("Date"), *header),
            [(on, *figures(period, lines, account.currency)) for on, period in account.days.items()],
            totals=[(_("Whole period"), *figures(account, lines, account.currency))],
        )
        for account in statement.accounts
        if account.days
    ]
    return Document(
        title=_("Merchant statement"),
        subtitle=f"{statement.merchant} · {statement.first} – {statement.last}",
        language=language,
        tables=[summary, *daily],
        facts=[(_("Signed off in"), ", ".join(statement.closings))] if statement.closings else [],
        notices=list(notices(statement, language)),
    )


def shown_lines(statement: Statement) -> list[Line]:
    """The four that every statement has, and any other that has moved."""
    days = [period for account in statement.accounts for period in account.days.values()]
    return [line for line in LINES if line in _ALWAYS or any(period.lines[line] for period in days)]


def figures(period: Period, lines: list[Line], currency: str) -> list[Decimal]:
    amounts = period.opening, *(period.lines[line] for line in lines), period.closing
    return [to_major(amount, currency) for amount in amounts]


def labels(language: Language) -> dict[Line, str]:
    _ = words.of(language).gettext
    return {
        "payments": _("Payments"),
        "refunds": _("Refunds"),
        "chargebacks": _("Chargebacks"),
        "transfers": _("Transfers"),
        "discounts": _("Discounts"),
        "conversions": _("Conversions"),
        "fees": _("Fees"),
        "payouts": _("Payouts"),
        "adjustments": _("Adjustments"),
        "unknown": _("Unknown rows"),
        "corrections": _("Corrections to closed days"),
    }


def notices(statement: Statement, language: Language) -> Iterator[Badge]:
    _ = words.of(language).gettext
    if statement.is_provisional:
        yield Badge(_("Provisional: this period is not closed, so these figures may change."), "warning")
    else:
        yield Badge(_("Final: two people have closed this period."), "good")
    if statement.unmatched_days:
        text = _("Days not matched, whose bills may be missing here: %(count)s.")
        yield Badge(text % {"count": words.number(statement.unmatched_days)}, "bad")
    for account in statement.accounts:
        if account.billed_twice:
            text = _("%(channel)s billed %(amount)s twice. That money is counted once.")
            amount = f"{words.money(account.billed_twice, account.currency)} {account.currency}"
            yield Badge(text % {"channel": account.channel, "amount": amount}, "quiet")
