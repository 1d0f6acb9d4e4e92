"""Days and their differences, as people read them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date
from itertools import groupby

from recon.cli.output import money, print_json, print_table, say
from recon.model.day import Change, Day
from recon.store.control import Control

SCOPES_IN_FULL = 5
SHOWN_LINES = 10
_NAMED_SCOPES = 3
_FIGURES = ("bill rows", "bill amount", "matched", "pending", "confirmed")

Earlier = Mapping[tuple[str, date], Day]
"""Days as they stood before a run."""


def print_days(
    days: Sequence[Day],
    *,
    as_json: bool,
    earlier: Earlier | None = None,
    failing: Sequence[tuple[str, str]] = (),
) -> None:
    """`failing` has a scope and a message for each source that cannot be asked."""
    if as_json:
        print_json([_as_json(day, failing) for day in days])
        return
    scopes = [list(own) for _, own in groupby(days, key=lambda day: day.scope)]
    if len(scopes) > SCOPES_IN_FULL:
        _print_overview(days, len(scopes))
        print_capped(_remarks(days, earlier or {}, names_scopes=True))
    else:
        for number, own in enumerate(scopes):
            if number:
                say()
            say(own[0].scope, "bold")
            print_table(
                ("date", "status", *_FIGURES), [(d.business_date, d.shown_status, *_sums([d])) for d in own]
            )
            for line in _remarks(own, earlier or {}, names_scopes=False):
                say(line)
    print_capped(by_message(failing))


def print_differences(control: Control, days: Sequence[Day], limit: int) -> None:
    from recon.pipeline.lookups import top_differences
    from recon.store import views

    count = sum(day.open_differences for day in days)
    if not count:
        return
    dates, scopes = [day.business_date for day in days], {day.scope for day in days}
    with views.connect(control) as db:
        found = top_differences(db, scopes, min(dates), max(dates), limit)
    top = sorted(found, key=lambda row: (row["state"], -row["amount"]))[:limit]
    top.sort(key=lambda row: (row["scope"], row["business_date"]))
    named = ["scope"] if len(scopes) > SCOPES_IN_FULL else []
    fields = [*named, "business_date", "category", "state", "reference"]
    for title, rows in groupby(top, key=lambda row: "" if named else f" in {row['scope']}"):
        say()
        say(f"Open differences{title}", "bold")
        print_table(
            (*named, "date", "category", "state", "order or id", "amount"),
            [(*map(r.get, fields), money(r["amount"], r["scope"].rpartition("/")[2])) for r in rows],
        )
    if count > len(top):
        say(f'These are the largest {len(top)} of {count:,}. For all: recon sql "from differences"')


def news_of_neighbours(days: Iterable[Day], earlier: Earlier) -> Iterator[str]:
    """What a run has done to days that it was not asked for."""
    for day in days:
        before = earlier.get((day.scope, day.business_date))
        if before and before.result and day.result:
            old, new = before.result.figures, day.result.figures
            # One may have cleared as another was confirmed.
            if new.confirmed > old.confirmed or (new.confirmed and new.pending < old.pending):
                found = _counted(new.confirmed, "confirmed difference")
                yield f"{day.scope} {day.business_date} now has {found}; run that day to see them"
            for change in _new_changes(day, earlier):
                yield f"{day.scope} {day.business_date} {change.describe(day.currency)}"


def by_message(messages: Iterable[tuple[str, str]]) -> list[str]:
    """Each message once, after the scopes that have it."""
    scopes: dict[str, list[str]] = {}
    for scope, message in messages:
        scopes.setdefault(message, []).append(scope)
    return [f"{_some(own)}: {message}" for message, own in scopes.items()]


def print_capped(lines: Sequence[str], write: Callable[[str], None] = say) -> None:
    for line in lines[:SHOWN_LINES]:
        write(line)
    if len(lines) > SHOWN_LINES:
        write(f"… and {len(lines) - SHOWN_LINES:,} more. Pick scopes with --scope to see them.")


def _print_overview(days: Sequence[Day], scopes: int) -> None:
    say(f"{scopes:,} scopes", "bold")
    rows = []
    for (on, currency), group in groupby(sorted(days, key=_date_and_currency), key=_date_and_currency):
        own = list(group)
        statuses = [day.shown_status for day in own]
        standing = ", ".join(f"{statuses.count(status):,} {status}" for status in sorted(set(statuses)))
        rows.append((on, currency, standing, *_sums(own)))
    print_table(("date", "currency", "scopes", *_FIGURES), rows)
    confirmed: dict[str, int] = {}
    for day in days:
        if day.result and day.result.figures.confirmed:
            confirmed[day.scope] = confirmed.get(day.scope, 0) + day.result.figures.confirmed
    worst = sorted(confirmed.items(), key=lambda item: -item[1])
    print_capped([f"{scope}: {_counted(count, 'confirmed difference')}" for scope, count in worst])


def _date_and_currency(day: Day) -> tuple[date, str]:
    return day.business_date, day.currency


def _sums(days: Sequence[Day]) -> tuple[object, ...]:
    results, currency = [result for day in days if (result := day.as_reported().result)], days[0].currency
    if not results:
        return (None,) * len(_FIGURES)
    bills = [result.matching.own("bill") for result in results]
    return (
        sum(bill.rows for bill in bills),
        money(sum(bill.moved(currency) for bill in bills), currency),
        *(sum(getattr(result.figures, name) for result in results) for name in _FIGURES[2:]),
    )


def _remarks(days: Sequence[Day], earlier: Earlier, *, names_scopes: bool) -> list[str]:
    """Each remark once, after the days that it is true of. Those that most days share come first."""
    having: dict[str, list[Day]] = {}
    for day in days:
        for remark in _remarks_on(day, earlier):
            having.setdefault(remark, []).append(day)
    lines = []
    for remark, own in sorted(having.items(), key=lambda item: -len(item[1])):
        dates = sorted({day.business_date for day in own})
        when = f"each of {len(dates):,} days from {dates[0]} to {dates[-1]}" if dates[1:] else dates[0]
        whose = f"{_some([day.scope for day in own])}: " if names_scopes else ""
        lines.append(f"{whose}{when} {remark}")
    return lines


def _remarks_on(day: Day, earlier: Earlier) -> Iterator[str]:
    if day.reason:
        kept = f" (the figures are those of version {day.result.matching.version})" if day.result else ""
        yield f"is {day.status}: {day.reason}{kept}"
    if day.closed and day.result and day.result.figures != day.closed.result.figures:
        yield f"is shown as it was closed, and now has {_counted(day.open_differences, 'open difference')}"
    for reissue in day.reissues.values() if day.closed else ():
        yield f"is closed, so its reissued bill awaits `recon close reopen`: {reissue.describe(day.currency)}"
    yield from _failed_rereads(day)
    yield from (change.describe(day.currency) for change in _new_changes(day, earlier))


def _failed_rereads(day: Day) -> list[str]:
    return [
        f"could not be read again, so its last capture stands: {side}: {snapshot.failure}"
        for side, snapshot in day.snapshots.items()
        if snapshot.failure
    ]


def _new_changes(day: Day, earlier: Earlier) -> list[Change]:
    before = earlier.get((day.scope, day.business_date))
    return [change for change in day.latest_changes if not before or change not in before.latest_changes]


def _as_json(day: Day, failing: Sequence[tuple[str, str]]) -> dict[str, object]:
    return day.summary() | {
        "changes": [change.model_dump(exclude={"path"}) for change in day.latest_changes],
        "reissues": [reissue.describe(day.currency) for reissue in day.reissues.values()],
        "failures": [*_failed_rereads(day), *(message for scope, message in failing if scope == day.scope)],
    }


def _some(scopes: Sequence[str]) -> str:
    keys = list(dict.fromkeys(scopes))
    return ", ".join(keys) if len(keys) <= _NAMED_SCOPES else f"{keys[0]} and {len(keys) - 1:,} other scopes"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
