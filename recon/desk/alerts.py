"""Turn causes into one alert for each merchant, type and category."""

from collections import Counter
from typing import Any

from sqlalchemy import select, update

from recon.desk import daily
from recon.desk.desk import Desk
from recon.model.digest import digest
from recon.model.money import to_major
from recon.model.oversight import AlertType, Cause
from recon.store.schema import causes

LISTED = 10
URGENT: tuple[AlertType, ...] = ("shortage", "flood", "stuck_action")
TITLES: dict[AlertType, str] = {
    "late_bill": "days not reconciled by their deadline",
    "incomplete_bill": "incomplete days",
    "difference": "confirmed differences",
    "shortage": "payments recorded, but not at the channel",
    "flood": "floods of differences",
    "rate_jump": "days with many more differences than usual",
    "sla_breach": "tickets past their due time",
    "backlog": "backlog",
    "stuck_action": "actions without an outcome",
    "failed_fix": "fixes that were refused or did not take",
    "daily_report": "daily report",
}


def compose(desk: Desk) -> list[dict[str, Any]]:
    """Put an alert for every cause not yet told into the outbox, once for each destination."""
    settings, is_new = desk.run.workspace.alerts, causes.c.is_told.is_(False)
    with desk.change() as journal:
        groups: dict[tuple[object, ...], list[Cause]] = {}
        for record in journal.connection.scalars(select(causes.c.record).where(is_new)):
            cause = Cause.model_validate_json(record)
            groups.setdefault((cause.merchant, cause.type, cause.category, cause.level), []).append(cause)
        composed = [_alert(sorted(group, key=lambda cause: cause.key)) for group in groups.values()]
        for alert in composed:
            variables = settings.apprise_env + (settings.escalate_env if alert["level"] > 1 else ())
            for destination in ["webhook"] * bool(settings.webhook) + [
                f"apprise {v}" for v in dict.fromkeys(variables)
            ]:
                journal.post(destination, alert["id"], alert)
        journal.connection.execute(update(causes).where(is_new).values(is_told=True))
    return composed


def _alert(group: list[Cause]) -> dict[str, Any]:
    first, amounts = group[0], Counter[str]()
    for cause in group:
        if cause.amount and cause.scope:
            amounts[cause.scope.rpartition("/")[2]] += cause.amount
    subject = ", ".join(
        filter(None, [TITLES[first.type], first.category, f"level {first.level}" * bool(first.level)])
    )
    lines = [_line(cause) for cause in group[:LISTED]]
    lines += [f"and {len(group) - LISTED:,} more"] * (len(group) > LISTED)
    lines += [f"in all {to_major(amount, currency):,} {currency}" for currency, amount in amounts.items()]
    is_counted = first.type not in ("backlog", "daily_report")
    alert = {
        "id": digest([cause.key for cause in group]),
        "type": first.type,
        "merchant": first.merchant,
        "category": first.category,
        "level": first.level,
        "is_urgent": first.type in URGENT or first.level > 1,
        "count": len(group),
        "amounts": dict(amounts),
        "items": [
            cause.model_dump(mode="json", include={"scope", "business_date", "ticket_id", "figures"})
            for cause in group[:LISTED]
        ],
        "title": f"Recon, {first.merchant}: {subject}" + (f" ({len(group):,})" if is_counted else ""),
        "text": "\n".join(lines),
    }
    if digest_ := group[-1].digest:
        alert["title"] = f"Recon: {subject} for {group[-1].business_date or 'no business day'}"
        alert |= {"text": daily.text(group[-1], digest_), "digest": digest_.model_dump(mode="json")}
    return alert


def _line(cause: Cause) -> str:
    figures = (f"{name.replace('_', ' ')} {value}" for name, value in cause.figures.items())
    return ", ".join(map(str, filter(None, [cause.scope, cause.business_date, cause.ticket_id, *figures])))
