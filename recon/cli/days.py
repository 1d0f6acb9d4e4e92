"""Days and their differences, as people read them."""

from collections.abc import Sequence
from itertools import groupby

from recon.cli.output import money, print_json, print_table, say
from recon.model.day import Day
from recon.store.control import Control

_COLUMNS = ("date", "status", "bill rows", "bill amount", "matched", "pending", "confirmed")


def print_days(days: Sequence[Day], *, as_json: bool) -> None:
    if as_json:
        print_json([day.summary() | {"changes": _changes(day)} for day in days])
        return
    for number, (scope, group) in enumerate(groupby(days, key=lambda day: day.scope)):
        own = list(group)
        if number:
            say()
        say(scope, "bold")
        print_table(_COLUMNS, [_row(day) for day in own])
        for day in own:
            if day.reason:
                kept = (
                    f" (the figures are those of version {day.result.matching.version})" if day.result else ""
                )
                say(f"{day.business_date} is {day.status}: {day.reason}{kept}")
            for change in day.latest_changes:
                say(f"{day.business_date} {change.describe(day.currency)}")


def print_differences(control: Control, days: Sequence[Day], limit: int) -> None:
    from recon.pipeline.lookups import top_differences
    from recon.store import views

    count = sum(day.open_differences for day in days)
    if not count:
        return
    dates = [day.business_date for day in days]
    with views.connect(control) as db:
        found = top_differences(db, {day.scope for day in days}, min(dates), max(dates), limit)
    top = sorted(found, key=lambda row: (row["state"], -row["amount"]))[:limit]
    top.sort(key=lambda row: (row["scope"], row["business_date"]))
    for scope, rows in groupby(top, key=lambda row: row["scope"]):
        say()
        say(f"Open differences in {scope}", "bold")
        print_table(
            ("date", "category", "state", "order", "amount"),
            [
                (
                    r["business_date"],
                    r["category"],
                    r["state"],
                    r["order_id"],
                    money(r["amount"], scope.rpartition("/")[2]),
                )
                for r in rows
            ],
        )
    if count > len(top):
        say(f'These are the largest {len(top)} of {count:,}. For all: recon sql "from differences"')


def _changes(day: Day) -> list[dict[str, object]]:
    return [change.model_dump(exclude={"path"}) for change in day.latest_changes]


def _row(day: Day) -> tuple[object, ...]:
    if not day.result:
        return (day.business_date, day.status, *[None] * (len(_COLUMNS) - 2))
    bill, figures = day.result.matching.entries["bill"], day.result.figures
    amount = money(bill.moved(day.currency), day.currency)
    return (
        day.business_date,
        day.status,
        bill.rows,
        amount,
        figures.matched,
        figures.pending,
        figures.confirmed,
    )
