"""The stage after clearing: compare the scopes' results, mark their days, and clear those again."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from recon.matchers.across import mismatches
from recon.matchers.across.marks import Files, Place
from recon.matchers.across.overpaid import Orders
from recon.model.day import Day, Marks
from recon.model.digest import digest
from recon.model.scope import Scope
from recon.pipeline import stages
from recon.store import crossings
from recon.store.crossings import Crossing
from recon.store.run import Run

Marking = tuple[Day, Marks, str | None]


def cross(run: Run, *, look_up: bool = True) -> list[Day]:
    """Catch up with whatever any run has cleared. Returns every day that changed."""
    comparison, published = _Comparison(run), {}
    # A scope_mismatch may take the place of a duplicate_payment, which then reports no overpayment.
    while marked := comparison.mark():
        for scope in marked:
            for day in stages.clear(run, scope, stages.look_up(run, scope) if look_up else None):
                published[day.scope, day.business_date] = day
    return list(published.values())


class _Comparison:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._scopes = {key: s for key, s in run.workspace.scopes.items() if s.matcher == "channel"}
        self._settings = digest(sorted((key, scope.lookback_days) for key, scope in self._scopes.items()))
        self._seen: dict[Place, str] = {}
        """The matchings whose entries have been searched for orders."""

    def mark(self) -> list[Scope]:
        """The scopes that got other marks. Their cursors move in the same transaction."""
        run = self._run
        if not self._behind(crossings.read(run.control)):
            return []
        with run.lease("across scopes") as lease:
            reached, changed = crossings.read(run.control), []
            for key, since in (behind := self._behind(reached)).items():
                rows = run.control.changed_days(key, since.generation)
                changed += (cleared := [day for day, *_ in rows if day.result])
                has_amounts = since.has_order_amounts or any(map(_has_order_amounts, cleared))
                reached[key] = since.but(generation=rows[-1][1], has_order_amounts=has_amounts)
            markings = [*self._mismatches(changed), *self._overpaid(changed, reached)]
            with run.fenced(lease) as connection:
                for day, name, path in markings:
                    run.amend_days(connection, day.scope, [day.business_date], partial(_marked, name, path))
                crossings.save(connection, {key: reached[key] for key in behind})
        return [self._scopes[key] for key in sorted({day.scope for day, *_ in markings})]

    def _behind(self, reached: dict[str, Crossing]) -> dict[str, Crossing]:
        current = {key: at for key, at in reached.items() if at.settings == self._settings}
        start = Crossing(settings=self._settings)
        return {
            key: current.get(key, start)
            for key, generation in self._run.control.generations().items()
            if key in self._scopes and current.get(key, start).generation < generation
        }

    def _mismatches(self, changed: list[Day]) -> Iterator[Marking]:
        is_alone = len(self._scopes) == 1
        if any("mismatches" in day.marks if is_alone else mismatches.may_change(day) for day in changed):
            control = self._run.control
            found, marked = mismatches.find(control, self._run.scratch, self._scopes)
            # Marking a day changes it, so one whose results do not show its marks is among the changed.
            places = {*found, *marked, *(_place(day) for day in changed if "mismatches" in day.marks)}
            yield from _news([control.day(*place) for place in sorted(places)], "mismatches", found)

    def _overpaid(self, changed: list[Day], reached: dict[str, Crossing]) -> Iterator[Marking]:
        run, families = self._run, defaultdict(list)
        for scope in self._scopes.values():
            if not scope.is_unclaimed:
                families[scope.merchant, scope.currency].append(scope)
        for scopes in families.values():
            keys = [scope.key for scope in scopes]
            if not any(reached[key].has_order_amounts for key in keys if key in reached):
                continue
            ours = {
                _place(day): day.result.matching.twins for day in changed if day.scope in keys and day.result
            }
            if ours:
                unseen = [place for place, matching in ours.items() if self._seen.get(place) != matching]
                self._seen |= ours
                days = run.control.days(keys)
                found = Orders(run.lake, run.scratch, scopes, days).overpaid(ours, unseen)
                yield from _news(days, "overpaid", found)


def _news(days: list[Day], name: Marks, found: Files) -> Iterator[Marking]:
    return ((day, name, path) for day in days if (path := found.get(_place(day))) != day.marks.get(name))


def _marked(name: Marks, path: str | None, day: Day) -> Day:
    others = {other: kept for other, kept in day.marks.items() if other != name}
    return day.but(marks=others | {name: path} if path else others, dirty=True)


def _place(day: Day) -> Place:
    return day.scope, day.business_date


def _has_order_amounts(day: Day) -> bool:
    """Marks count too: they must lapse when the amounts are gone."""
    return "overpaid" in day.marks or bool(day.result and day.result.matching.own("local").has_order_amounts)
