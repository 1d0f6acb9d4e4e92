"""One cycle of the desk: do what is due, once."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recon.capture.delivery import Arrival, Delivery
from recon.capture.reading import Reading
from recon.desk import alerts, decisions, early, executor, holds, intake, outbox, outcomes, tickets, watch
from recon.desk.desk import Desk
from recon.formats.contract import Expected
from recon.model.action import Action
from recon.model.decision import IMPORTED, Decision
from recon.model.errors import IncompleteError, ReconError, UsageError
from recon.model.kinds import Side
from recon.model.oversight import User
from recon.model.scope import Scope
from recon.pipeline import across, health, stages
from recon.store import beats, entries, logs, views
from recon.store.journal import head

# A scope whose days keep changing under its actions leaves the rest for the next cycle.
TIMES_OVERTAKEN = 3


@dataclass
class Worked:
    tickets: dict[str, int] = field(default_factory=dict)
    """Those at work, by state."""
    actions: Counter[str] = field(default_factory=Counter)
    """The states that this cycle brought actions to."""
    alerts: list[dict[str, Any]] = field(default_factory=list)
    delivered: int = 0
    problems: list[str] = field(default_factory=list)
    audit_head: str = ""


def work(desk: Desk) -> Worked:
    """One scope's trouble stops neither the other scopes nor the alerts."""
    worked = Worked()
    catch_up(desk)
    worked.problems += early.look_ahead(desk)
    for scope in desk.scopes.values():
        with _noted(worked.problems, scope.key):
            worked.actions += _act(desk, scope)
    catch_up(desk)
    for key, waiting in _awaiting_proof(desk).items():
        if key in desk.scopes:
            outcomes.verify(desk, desk.scope(key), waiting)
    worked.problems += catch_up(desk)
    worked.problems += watch.ask_about_shortages(desk)
    holds.announce(desk)
    watch.look_around(desk)
    worked.alerts = alerts.compose(desk)
    worked.delivered, failures = outbox.deliver(desk)
    worked.problems += failures
    views.refresh(desk.control)
    with desk.reading() as reader:
        worked.tickets, worked.audit_head = tickets.at_work(reader), head(reader.connection)[1]
    # Last, so that a cycle which always fails half way is as silent as one that never starts.
    beats.beat(desk.control, "desk", desk.now)
    if desk.run.workspace.alerts.health.ping_env:
        with _noted(worked.problems, "the dead man's switch"):
            health.ping_if_well(desk.run.workspace, health.examine(desk))
    logs.event("desk cycle", run=desk.run.id, alerts=len(worked.alerts), problems=len(worked.problems))
    return worked


def catch_up(desk: Desk) -> list[str]:
    """Clear what decisions or dead runs have left, and update the tickets. Says what could not be cleared."""
    problems: list[str] = []
    for day in desk.control.ready_days():
        if day.scope in desk.scopes and (day.imports or (day.matching and day.matching.captured)):
            with _noted(problems, day.scope):
                stages.match(desk.run, desk.scope(day.scope), day.business_date)
    for key in desk.control.dirty_scopes():
        if scope := desk.scopes.get(key):
            with _noted(problems, key):
                stages.clear(desk.run, scope, stages.look_up(desk.run, scope))
    with _noted(problems, "across scopes"):
        across.cross(desk.run)
    intake.sync(desk)
    return problems


def import_open_items(desk: Desk, user: User, scope: Scope, side: Side, path: Path, why: str) -> Decision:
    run, file = desk.run, Arrival(IMPORTED + path.name, path)
    user.must_be("approver")
    with TemporaryDirectory(dir=run.scratch) as scratch:
        raw = run.lake.archive(path, file.name, Path(scratch))
        # From the archive, so that the rows are those of the bytes that are kept.
        delivery = Delivery(files=(Arrival(file.name, run.lake.lend_raw(raw.sha256, Path(scratch))),))
        expected = Expected(currency=scope.currency, timezone=scope.timezone)
        try:
            reading = Reading(delivery, "table", expected, Path(scratch), lambda _: raw.sha256)
            rows = entries.write(
                run.lake, scope.start, side, [part.name for part in reading.parts], reading.batches()
            )
        except IncompleteError as error:
            raise UsageError(str(error)) from None
    return decisions.take_over(desk, user, scope, side, raw, rows, why)


@contextmanager
def _noted(problems: list[str], scope_key: str) -> Iterator[None]:
    try:
        yield
    except ReconError as error:
        problems.append(f"{scope_key}: {error}")
        logs.event("desk problem", error, subject=scope_key)


def _act(desk: Desk, scope: Scope) -> Counter[str]:
    reached: Counter[str] = Counter()
    for _ in range(TIMES_OVERTAKEN):
        reached += executor.execute(desk, scope)
        if not reached.pop("overtaken", 0):
            break
        catch_up(desk)
    if reached["done"]:
        # A database shows a fix at once. Files show it when the next export comes.
        fixed = _awaiting_proof(desk).get(scope.key, ())
        stages.look_up(desk.run, scope, {day for action in fixed for day in action.evidence.dates})
    return reached


def _awaiting_proof(desk: Desk) -> dict[str, list[Action]]:
    by_scope: dict[str, list[Action]] = {}
    with desk.reading() as reader:
        for action in reader.find(Action, awaits_proof=True):
            by_scope.setdefault(action.scope, []).append(action)
    return by_scope
