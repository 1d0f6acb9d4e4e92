"""Figures for Prometheus, read from the store at each scrape. No label holds a date or an id."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from sqlalchemy import Connection, Table, func, select

from recon.desk.desk import Desk
from recon.desk.outbox import IS_WAITING
from recon.model.action import IN_FLIGHT
from recon.model.ticket import AT_WORK
from recon.model.window import Window
from recon.pipeline import health, stalls
from recon.store import beats
from recon.store.schema import actions, days, matchings, outbox, runs, tickets

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4
COMPLETENESS_DAYS, RATE_DAYS = 30, 7
SCOPE = ("merchant", "channel", "currency")


def render(desk: Desk) -> bytes:
    return generate_latest(_Scrape(desk))


@dataclass(frozen=True)
class _Scrape:
    desk: Desk

    def collect(self) -> Iterator[Metric]:
        checks = {check.name: check for check in health.examine(self.desk)}
        failing = {name: bool(check.problem) for name, check in checks.items()}
        yield _by("check", "check_failing", "1 if this check of `recon health` fails.", failing)
        ages = {
            name: (self.desk.now - at).total_seconds() for name, at in beats.latest(self.desk.control).items()
        }
        yield _by("part", "heartbeat_age_seconds", "Since the daemon or the desk was heard from.", ages)
        with self.desk.reading() as reader:
            db = reader.connection
            yield from self._completeness(db, checks["late_bill"].days or {})
            yield from self._differences(db)
            yield self._checkpoints(db)
            yield self._run_times(db)
            yield self._by_state(db, tickets, AT_WORK, "Tickets at work.")
            yield self._by_state(db, actions, ("requested", *IN_FLIGHT), "Actions that await an answer.")
            yield self._messages(db)

    def _completeness(self, db: Connection, late: Mapping[str, Iterable[date]]) -> Iterator[Metric]:
        first = self.desk.now.date() - timedelta(COMPLETENESS_DAYS)
        recent = select(days.c.scope).where(days.c.business_date >= first, days.c.status == "matched")
        matched = Counter(db.scalars(recent))
        overdue = Counter(key for key, own in late.items() for _ in own)
        missed = Counter(key for key, own in late.items() for day in own if day >= first)
        ratios = {
            key: matched[key] / (matched[key] + missed[key]) if missed[key] else 1 for key in self.desk.scopes
        }
        yield self._by_scope(
            "completeness_ratio", f"Matched of the due days, over {COMPLETENESS_DAYS} days.", ratios
        )
        yield self._by_scope("late_bills", "Live days not matched by their deadline.", overdue)

    def _differences(self, db: Connection) -> Iterator[Metric]:
        rows, confirmed = Counter[str](), Counter[str]()
        is_recent = days.c.business_date >= self.desk.now.date() - timedelta(RATE_DAYS)
        for key, count, differences in db.execute(
            select(days.c.scope, days.c.rows, days.c.confirmed).where(is_recent)
        ):
            rows[key] += count
            confirmed[key] += differences
        ratios = {key: confirmed[key] / count for key, count in rows.items() if count}
        yield self._by_scope(
            "difference_ratio", f"Open confirmed differences a row, over {RATE_DAYS} days.", ratios
        )
        query = select(days.c.scope, func.sum(days.c.confirmed), func.min(days.c.business_date))
        found = db.execute(query.where(days.c.confirmed > 0).group_by(days.c.scope)).all()
        yield self._by_scope(
            "differences", "Open confirmed differences.", {key: count for key, count, _ in found}
        )
        ages = {
            key: (self.desk.now - Window(oldest, scope.timezone).end).total_seconds()
            for key, _, oldest in found
            if (scope := self.desk.scopes.get(key))
        }
        yield self._by_scope("difference_age_seconds", "Since the end of the oldest day that has one.", ages)

    def _checkpoints(self, db: Connection) -> Metric:
        ages: dict[str, float] = {}
        for key, _, at in stalls.open_checkpoints(self.desk, db):
            ages[key] = max(ages.get(key, 0), (self.desk.now - at).total_seconds())
        return self._by_scope("checkpoint_age_seconds", "Since an unfinished reading's last page.", ages)

    def _run_times(self, db: Connection) -> Metric:
        latest = select(func.max(matchings.c.id)).group_by(matchings.c.scope).correlate(None)
        query = select(matchings.c.scope, runs.c.started_at, runs.c.finished_at, runs.c.heartbeat_at).join(
            runs
        )
        seconds = {
            key: ((finished_at or heard_at) - started_at).total_seconds()
            for key, started_at, finished_at, heard_at in db.execute(query.where(matchings.c.id.in_(latest)))
        }
        return self._by_scope("run_seconds", "Of the latest run that matched a day, so far.", seconds)

    def _messages(self, db: Connection) -> Metric:
        counts = Counter(dict.fromkeys(("webhook", "apprise", "merchant", "late_bill"), 0))
        sees_all = not self.desk.user or self.desk.user.merchants is None
        for destination in db.scalars(select(outbox.c.destination).where(IS_WAITING)):
            sort, _, name = destination.partition(" ")
            counts[sort] += sees_all or name in self.desk.scopes
        return _by("destination", "undelivered_messages", "Alerts and events in the outbox.", counts)

    def _by_state(self, db: Connection, table: Table, states: tuple[str, ...], help_: str) -> Metric:
        query = select(table.c.state, table.c.scope, func.count()).where(table.c.state.in_(states))
        counts = {
            (key, state): n for state, key, n in db.execute(query.group_by(table.c.state, table.c.scope))
        }
        gauge = GaugeMetricFamily(f"recon_{table.name}", help_, labels=(*SCOPE, "state"))
        for key in self.desk.scopes:
            for state in states:
                gauge.add_metric([*key.split("/"), state], counts.get((key, state), 0))
        return gauge

    def _by_scope(self, name: str, help_: str, values: Mapping[str, float]) -> Metric:
        """Of the desk's scopes alone, whatever else was counted."""
        gauge = GaugeMetricFamily(f"recon_{name}", help_, labels=SCOPE)
        for key in self.desk.scopes:
            gauge.add_metric(key.split("/"), values.get(key, 0))
        return gauge


def _by(label: str, name: str, help_: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"recon_{name}", help_, labels=[label])
    for value, figure in values.items():
        gauge.add_metric([value], figure)
    return gauge
