"""The report of a day, a month or any range, for some scopes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from recon.model.closing import Closing
from recon.model.errors import UsageError
from recon.model.scope import Scope
from recon.reports import files, period_tables
from recon.reports.difference_tables import differences
from recon.reports.drafts import scratch_beside
from recon.reports.findings import Findings, Line
from recon.reports.tables import Badge, Document
from recon.reports.wording import Wording
from recon.store import duck
from recon.store.control import Control
from recon.store.journal import Reader
from recon.words import Language

_NAMED_MERCHANTS = 3


def write(
    control: Control,
    scopes: Sequence[Scope],
    first: date,
    last: date,
    target: Path,
    sort: files.Sort,
    language: Language,
    now: datetime,
) -> dict[str, int | bool]:
    """Write the file whole or not at all, and say what it covers."""
    _ = Wording(language)
    with scratch_beside(target) as scratch, duck.connect(scratch) as db:
        findings = Findings(control, sorted(scopes, key=_place), first, last, db)
        if not (accounts := findings.accounts):
            raise UsageError(f"none of these scopes has a day from {first} to {last}; see its start and end")
        lines = [line for account in accounts for line in account.lines]
        with control.engine.connect() as connection:
            named = {line.closing_id for line in lines if line.closing_id}
            closings = {closing.id: closing for closing in Reader(connection).among(Closing, "id", named)}
        tables = (
            *period_tables.summaries(_, accounts),
            *([period_tables.sign_offs(_, accounts, closings)] if closings else []),
            period_tables.categories(_, findings),
            period_tables.days(_, accounts),
            period_tables.kinds(_, accounts),
            period_tables.proofs(_, accounts),
            *differences(_, findings),
            period_tables.completeness(_, findings),
            period_tables.scopes(_, accounts),
        )
        covered = [account.scope for account in accounts]
        period = str(first) if first == last else _("%(first)s to %(last)s", first=first, last=last)
        document = Document(
            _("Reconciliation report"),
            f"{_whose(_, covered)} · {period}",
            language,
            tables,
            _facts(_, covered, lines, now),
            list(_notices(_, lines)),
        )
        files.write(document, target, sort)
    return {
        "scopes": len(accounts),
        "days": len(lines),
        "pending": sum(line.pending for line in lines),
        "confirmed": sum(line.confirmed for line in lines),
        "is_provisional": any(line.is_provisional for line in lines),
    }


def _place(scope: Scope) -> tuple[bool, str]:
    return scope.matcher != "channel", scope.key


def _whose(_: Wording, scopes: Sequence[Scope]) -> str:
    merchants = sorted({scope.merchant for scope in scopes if not scope.is_unclaimed})
    if len(scopes) == 1 or not merchants:
        return ", ".join(scope.key for scope in scopes)
    if len(merchants) <= _NAMED_MERCHANTS:
        return ", ".join(merchants)
    return _("%(count)s merchants", count=f"{len(merchants):,}")


def _facts(
    _: Wording, scopes: Sequence[Scope], lines: Sequence[Line], now: datetime
) -> list[tuple[str, str]]:
    zones = {scope.timezone for scope in scopes}
    zone = ZoneInfo(zones.pop()) if len(zones) == 1 else UTC
    return [
        (_("Scopes"), f"{len(scopes):,}"),
        (_("Days reconciled"), f"{sum(line.is_reconciled for line in lines):,} / {len(lines):,}"),
        (_("Confirmed differences"), f"{sum(line.confirmed for line in lines):,}"),
        (_("Pending differences"), f"{sum(line.pending for line in lines):,}"),
        (_("Figures are"), _.basis(lines).text),
        (_("Prepared"), f"{now.astimezone(zone):%Y-%m-%d %H:%M} {zone}"),
    ]


def _notices(_: Wording, lines: Sequence[Line]) -> Iterator[Badge]:
    if statuses := Counter(_.name(line.status, "day") for line in lines if not line.is_reconciled):
        text = _(
            "Some days are not reconciled (%(days)s). Totals over them are provisional, "
            "and they may hold differences that are not listed here.",
            days=", ".join(f"{status} {count:,}" for status, count in statuses.most_common()),
        )
        yield Badge(text, "bad")
    if any(line.is_reconciled and line.is_provisional for line in lines):
        text = _(
            "Some days have pending differences, or are being cleared. Totals over them are provisional."
        )
        yield Badge(text, "warning")
    if any(line.is_reissued for line in lines):
        yield Badge(
            _("A closed day's bill has been reissued. The figures are those that were signed."), "bad"
        )
    elif not any(line.is_provisional or line.confirmed or line.pending for line in lines):
        yield Badge(_("Every day is reconciled, and none of its differences is open."), "good")
