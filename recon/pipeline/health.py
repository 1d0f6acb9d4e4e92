"""Whether anything that should be happening has stopped. Nothing here writes to the store."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from sqlalchemy import Connection, select

from recon.channels import ping
from recon.desk import daily, watch
from recon.desk.desk import Desk
from recon.desk.outbox import IS_WAITING
from recon.model.errors import ReconError
from recon.pipeline import stalls
from recon.store import beats
from recon.store.run import Clock, Run
from recon.store.schema import causes, outbox, runs
from recon.store.workspace import Workspace, some_of

# One failed try is a hiccup.
TRIES_OF_A_REPORT = 2


@dataclass(frozen=True)
class Check:
    name: str
    problem: str | None = None
    days: Mapping[str, Sequence[date]] | None = None
    """By scope, those that it is about."""


def visit(workspace: Workspace, clock: Clock) -> list[Check]:
    """What an outside monitor learns. Whatever keeps it from the store is a finding too."""
    if not (workspace.var / "store").exists():
        return [
            Check("database", f"{workspace.var} has no store; nothing has run there, or it is not mounted")
        ]
    try:
        # The run is never started, so it leaves no trace.
        checks = [Check("database"), *examine(Desk(Run(workspace, clock)))]
    except (ReconError, OSError) as error:
        return [Check("database", str(error))]
    try:
        return checks + [Check("ping")] * ping_if_well(workspace, checks)
    except ReconError as error:
        return [*checks, Check("ping", str(error))]


def ping_if_well(workspace: Workspace, checks: Iterable[Check]) -> bool:
    variable = workspace.alerts.health.ping_env
    if not variable or any(check.problem for check in checks):
        return False
    ping.send(variable)
    return True


def examine(desk: Desk) -> list[Check]:
    """Days are those of the desk's scopes."""
    settings, heard = desk.run.workspace.alerts.health, beats.latest(desk.control)
    stuck_since = desk.now - settings.stuck_after
    with desk.reading() as reader:
        db = reader.connection
        late = ((scope.key, day) for scope, day in watch.overdue_days(desk, reader))
        halted = ((key, day) for key, day, at in stalls.open_checkpoints(desk, db) if at < stuck_since)
        checks = [
            _of_days("late_bill", "not matched by the deadline", late),
            _of_days(
                "skipped_day", "never run, though a later day was", stalls.skipped(desk, db, stuck_since)
            ),
            _of_days("stuck_stage", "left between two stages", stalls.abandoned(desk, db, stuck_since)),
            Check("stuck_run", _endless_runs(db, desk.now - settings.longest_run, stuck_since)),
            _of_days("stuck_checkpoint", "with pages that have stopped coming", halted),
            Check("daily_report", _missing_report(desk, db, stuck_since)),
        ]
    starts = {"desk": "run `recon up`, or `recon work` every minute"}
    if settings.daemon:
        starts["daemon"] = "run `recon up`, or if you do without it, set daemon = false in [alerts.health]"
    silent_since = desk.now - settings.silent_after
    return checks + [
        Check(f"{name}_heartbeat", _silence(name, heard.get(name), silent_since, advice))
        for name, advice in starts.items()
    ]


def _of_days(name: str, what: str, found: Iterable[tuple[str, date]]) -> Check:
    days = defaultdict(list)
    for key, day in found:
        days[key].append(day)
    if not (count := sum(map(len, days.values()))):
        return Check(name)
    named = some_of(f"{key} {'from ' * (len(own) > 1)}{min(own)}" for key, own in days.items())
    return Check(name, f"{count:,} {'day' if count == 1 else 'days'} {what}: {named}", dict(days))


def _silence(name: str, heard_at: datetime | None, since: datetime, advice: str) -> str | None:
    if not heard_at:
        return f"the {name} has never been heard from; {advice}"
    return f"the {name} has been silent since {heard_at:%F %T %Z}; {advice}" if heard_at < since else None


def _endless_runs(db: Connection, started_before: datetime, alive_since: datetime) -> str | None:
    named = some_of(f"{run.id} has {run.name}" for run in stalls.at_work(db, started_before, alive_since))
    return f"still at work after longest_run: {named}" if named else None


def _missing_report(desk: Desk, db: Connection, stuck_since: datetime) -> str | None:
    """A desk that has never reported owes nothing for the time before its first deadline."""
    told = select(causes.c.key).where(causes.c.is_told).limit(1)
    if daily.is_due(desk.run.workspace.scopes.values(), stuck_since, None):
        due_at, is_owed = stuck_since, select(runs.c.id).where(runs.c.started_at < stuck_since).limit(1)
    else:
        due_at = stuck_since - timedelta(1)
        is_owed = told.where(
            causes.c.key.between(daily.key_at(datetime.fromtimestamp(0, UTC)), daily.key_at(due_at))
        )
    keys = [daily.key_at(at) for at in (due_at, stuck_since, desk.now)]
    if not db.scalar(told.where(causes.c.key.in_(keys))) and db.scalar(is_owed):
        return f"there has been no daily report for {due_at.date()} or since"
    named = some_of(dict.fromkeys(_unreported(db, stuck_since)))
    return f"the daily report has not been delivered to {named}" if named else None


def _unreported(db: Connection, stuck_since: datetime) -> Iterator[str]:
    """The destinations whose latest report is held up."""
    is_report = outbox.c.payload.contains('"type": "daily_report"', autoescape=True)
    is_held_up = (outbox.c.tries >= TRIES_OF_A_REPORT) | (outbox.c.due_at < stuck_since)
    held_up = select(outbox.c.id, outbox.c.destination).where(IS_WAITING, is_held_up, is_report)
    for id_, destination in db.execute(held_up).all():
        is_delivered = outbox.c.due_at.is_(None), outbox.c.error.is_(None)
        later = select(outbox.c.id).filter_by(destination=destination).where(outbox.c.id > id_, is_report)
        if not db.scalar(later.where(*is_delivered).limit(1)):
            yield destination
