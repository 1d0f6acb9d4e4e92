"""The tables of a period's report, but for its differences."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from zoneinfo import ZoneInfo

from recon.model.closing import Closing
from recon.model.day import Proof
from recon.model.kinds import KINDS, SIDES, STATUSES
from recon.model.money import to_major
from recon.model.platform import is_shared
from recon.reports.findings import Account, Findings, Line
from recon.reports.tables import Badge, Cell, Row, Table
from recon.reports.wording import Wording

STATES = ("confirmed", "pending", "cleared")
# With more scopes than this, their totals come first, in a table of their own.
FEW_SCOPES = 12
_FIGURES = (
    *("bill_rows", "bill_amount"),
    *("local_rows", "local_amount"),
    *("matched", "matched_amount"),
    *("pending", "pending_amount"),
    *("confirmed", "confirmed_amount"),
)


def summaries(_: Wording, accounts: Sequence[Account]) -> Iterator[Table]:
    if channels := [account for account in accounts if account.scope.matcher == "channel"]:
        note = _(
            "Amounts are in each scope's currency, with money in positive. They are of succeeded rows, "
            "without the channel's fees, payouts and adjustments. "
            "A difference counts with the money in question."
        )
        yield from _summary(_, channels, _("Summary"), note)
    if others := [account for account in accounts if account.scope.matcher != "channel"]:
        note = _("In these checks the bill is the first source, and the local side the second.")
        yield from _summary(_, others, _("Other checks") if channels else _("Summary"), note)


def _summary(_: Wording, accounts: Sequence[Account], title: str, note: str) -> list[Table]:
    def row(label: str, lines: Sequence[Line]) -> Row:
        reconciled = f"{sum(line.is_reconciled for line in lines):,} / {len(lines):,}"
        return label, reconciled, _.basis(lines), *_figures(lines)

    header = (_("Scope"), _("Days reconciled"), _("Figures are"), *_figure_labels(_))
    rows = [row(account.scope.key, account.lines) for account in accounts]
    groups = _alike(accounts)
    is_short = len(accounts) <= FEW_SCOPES
    totals = [
        row(_label(_, group), [line for account in group for line in account.lines])
        for group in groups
        if len(group) > 1 or not is_short
    ]
    if is_short:
        return [Table(title, header, rows, totals, note)]
    return [Table(title, header, totals, note=note), Table(_("By scope"), header, rows)]


def categories(_: Wording, findings: Findings) -> Table:
    def rows() -> Iterator[Row]:
        for group in _alike(findings.accounts):
            basis = _.basis([line for account in group for line in account.lines])
            sums = Counter[tuple[str, str, str]]()
            for account in group:
                sums.update(findings.categories[account.scope.key])
            found = {category: -sums[category, "confirmed", "amount"] for category, *_rest in sorted(sums)}
            for category in sorted(found, key=found.__getitem__):
                numbers = [sums[category, state, unit] for state in STATES for unit in ("rows", "amount")]
                name, meaning = _.name(category, "category"), _.words.explain(category)
                yield _label(_, group), name, basis, *_counted(numbers, group[0].scope.currency), meaning

    header = (
        *(_("Scope"), _("Category"), _("Figures are"), _("Confirmed"), _("Confirmed amount")),
        *(_("Pending"), _("Pending amount"), _("Cleared"), _("Cleared amount"), _("Meaning")),
    )
    return Table(_("Differences by category"), header, rows(), empty=_("None was found."))


def days(_: Wording, accounts: Sequence[Account]) -> Table:
    rows = (
        (a.scope.key, line.business_date, _.badge(line.status, "day"), _.basis([line]), *_figures([line]))
        for a in accounts
        for line in a.lines
    )
    header = (_("Scope"), _("Date"), _("Status"), _("Figures are"), *_figure_labels(_))
    note = _("A pair counts on its bill row's day. A day that is not matched shows its last good figures.")
    return Table(_("Days"), header, rows, note=note)


def kinds(_: Wording, accounts: Sequence[Account]) -> Table:
    def rows() -> Iterator[Row]:
        for account in accounts:
            basis = _.basis(account.lines)
            for key in sorted(account.kinds, key=lambda k: (k[0], STATUSES.index(k[2]), KINDS.index(k[1]))):
                currency, kind, status = key
                numbers = [number for side in SIDES for number in account.kinds[key].get(side, (0, 0))]
                names = _.name(kind, "kind"), _.name(status, "status")
                yield account.scope.key, currency, *names, basis, *_counted(numbers, currency)

    header = (_("Scope"), _("Currency"), _("Kind"), _("Status"), _("Figures are"), *_figure_labels(_)[:4])
    note = _("Every row that was read, before any matching.")
    return Table(_("Totals by kind"), header, rows(), note=note, empty=_("There are no rows."))


def proofs(_: Wording, accounts: Sequence[Account]) -> Table:
    def rows() -> Iterator[Row]:
        for account in accounts:
            stored = {line.business_date: line for line in account.proof}
            opening = account.brought_forward
            for line in account.lines:
                on = line.business_date
                moved = [stored[on]] if on in stored else []
                basis = _.basis([line], not line.closing_id and on >= account.provisional_from)
                yield account.scope.key, on, basis, *_counted(_rolled(opening, moved), account.scope.currency)
                opening = (moved[0].open_rows, moved[0].open_amount) if moved else opening

    def total(account: Account) -> Row:
        latest = account.lines[-1]
        basis = _.basis(
            account.lines, not latest.closing_id and latest.business_date >= account.provisional_from
        )
        numbers = _rolled(account.brought_forward, account.proof)
        return account.scope.key, _("Whole period"), basis, *_counted(numbers, account.scope.currency)

    header = (
        *(
            _("Scope"),
            _("Date"),
            _("Figures are"),
            _("Opening"),
            _("Opening amount"),
            _("New"),
            _("New amount"),
        ),
        *(_("Cleared"), _("Cleared amount"), _("Open"), _("Open amount")),
    )
    note = _(
        "Opening + new − cleared = open, at the end of each date. It includes items from before the period, "
        "and those that only a later date has cleared."
    )
    totals = [total(account) for account in accounts if len(account.lines) > 1]
    return Table(_("Open items"), header, rows(), totals, note)


def completeness(_: Wording, findings: Findings) -> Table:
    def rows_of(line: Line) -> Iterator[Row]:
        scope, day = line.scope, (line.scope.key, line.business_date)
        version = line.latest_version or None
        if not line.sources or (line.reason and not any(source.reason for source in line.sources)):
            yield *day, version, None, _.badge(line.status, "day"), None, None, _.words.sentence(line.reason)
        if line.is_reissued:
            yield *day, None, None, Badge(_.name("reissued_bill"), "bad"), None, None, None
        for source in line.sources:
            reason = _.words.sentence(source.reason)
            # The cause may quote the whole file's totals, or another merchant's row.
            is_private = (
                scope.sub_account or scope.is_unclaimed
            ) and scope.channel in findings.shared_channels
            if source.verdict == "incomplete" and is_private and is_shared(scope.source(source.side)):
                reason = _("Other merchants share this source, so only the platform is shown the cause.")
            name, verdict = _.name(scope.name_of(source.side), "side"), _.badge(source.verdict, "verdict")
            for file, sha256 in source.files or [(None, None)]:
                yield *day, version, name, verdict, file, sha256, reason

    header = (
        _("Scope"),
        _("Date"),
        _("Version"),
        _("Source"),
        _("Status"),
        _("File"),
        "SHA-256",
        _("Reason"),
    )
    note = _("A source is complete when every proof that it offers holds: its totals, digests and pages.")
    rows = (row for account in findings.accounts for line in account.lines for row in rows_of(line))
    return Table(_("Completeness"), header, rows, note=note, folded=1)


def sign_offs(_: Wording, accounts: Sequence[Account], closings: Mapping[str, Closing]) -> Table:
    def rows() -> Iterator[Row]:
        for account in accounts:
            zone = ZoneInfo(account.scope.timezone)
            for closing_id, own in groupby(account.lines, lambda line: line.closing_id):
                if closing_id:
                    closing, dates = closings[closing_id], [line.business_date for line in own]
                    at = closing.approved_at and closing.approved_at.astimezone(zone)
                    yield account.scope.key, dates[0], dates[-1], *closing.signers, at, closing.id

    header = (
        _("Scope"),
        _("From"),
        _("To"),
        _("Requested by"),
        _("Approved by"),
        _("Approved at"),
        _("Close"),
    )
    return Table(_("Sign-offs"), header, rows())


def scopes(_: Wording, accounts: Sequence[Account]) -> Table:
    header = (
        *(_("Merchant"), _("Channel"), _("Currency"), _("Check"), _("Time zone"), _("From"), _("To")),
        _("Days of grace"),
    )
    rows = (
        (
            *(s.merchant, s.channel, s.currency, _.name(s.matcher, "matcher"), s.timezone),
            *(lines[0].business_date, lines[-1].business_date, s.grace_days_of("payment")),
        )
        for s, lines in ((account.scope, account.lines) for account in accounts)
    )
    return Table(_("Scopes"), header, rows)


def _figure_labels(_: Wording) -> tuple[str, ...]:
    return (
        *(_("Bill rows"), _("Bill amount"), _("Local rows"), _("Local amount"), _("Matched")),
        *(_("Matched amount"), _("Pending"), _("Pending amount"), _("Confirmed"), _("Confirmed amount")),
    )


def _figures(lines: Sequence[Line]) -> list[Cell]:
    """Blank, and never zero, where nothing is known."""
    known, scope = [line for line in lines if line.version is not None], lines[0].scope
    if not known:
        return [None] * len(_FIGURES)
    cells = _counted([sum(getattr(line, name) for line in known) for name in _FIGURES], scope.currency)
    if not scope.is_pairing:
        cells[_FIGURES.index("matched_amount")] = None
    return cells


def _counted(numbers: Sequence[int], currency: str) -> list[Cell]:
    """Counts and amounts, by turns."""
    return [to_major(number, currency) if place % 2 else number for place, number in enumerate(numbers)]


def _rolled(opening: tuple[int, int], lines: Sequence[Proof]) -> list[int]:
    names = ("new_rows", "new_amount", "cleared_rows", "cleared_amount")
    moved = [sum(getattr(line, name) for line in lines) for name in names]
    if not lines:
        return [*opening, *moved, *opening]
    return [
        lines[0].opening_rows,
        lines[0].opening_amount,
        *moved,
        lines[-1].open_rows,
        lines[-1].open_amount,
    ]


def _alike(accounts: Sequence[Account]) -> list[list[Account]]:
    """Those that may be added up. Two matchers look at the same money, which would count twice."""
    groups: dict[tuple[str, str], list[Account]] = {}
    for account in accounts:
        groups.setdefault((account.scope.matcher, account.scope.currency), []).append(account)
    return list(groups.values())


def _label(_: Wording, group: Sequence[Account]) -> str:
    scope = group[0].scope
    if len(group) == 1:
        return scope.key
    values = {"count": f"{len(group):,}", "currency": scope.currency}
    label = _("%(count)s scopes in %(currency)s", **values)
    return label if scope.matcher == "channel" else f"{label} · {_.name(scope.matcher, 'matcher')}"
