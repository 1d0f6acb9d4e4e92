"""Send each action that is due, exactly once.

Ask by key, recheck, record the intent, send, record the outcome. A crash at any point leaves the action
either unsent or `sent`, and one that is `sent` is asked about before it is ever sent again.
"""

from collections import Counter
from contextlib import closing
from datetime import timedelta

from recon.channels.merchant import Endpoint
from recon.channels.payments import Outcome
from recon.desk import outcomes, plans, steps
from recon.desk.approvals import OVERDUE, is_paused
from recon.desk.clearance import Clearance, OvertakenError
from recon.desk.desk import Desk
from recon.desk.orders import Orders
from recon.desk.parties import Parties
from recon.desk.recheck import Recheck
from recon.model.action import IN_FLIGHT, Action
from recon.model.desk_settings import Actions
from recon.model.digest import digest
from recon.model.errors import RefusedError, UnreachableError
from recon.model.scope import Scope
from recon.store import logs, restores
from recon.store.journal import Reader
from recon.store.run import Lease
from recon.store.schema import actions

MAX_TRIES = 3
# For a request that the endpoint took in at the last moment, and for clocks that differ.
SETTLE_MARGIN = 1.1
# After this many failures in a row, a scope's other actions wait for the next cycle.
MAX_FAILURES = 3
# How often people may have approved one fix again between a backup and its restore.
FORGOTTEN_ATTEMPTS = 5


def execute(desk: Desk, scope: Scope) -> Counter[str]:
    """Counts the states that actions came to. A scope that another worker has is left to that one."""
    if not (settings := scope.actions) or not _due(desk, scope, settings):
        return Counter()
    with desk.run.lease_if_free(f"actions {scope.key}") as lease:
        if not lease:
            return Counter()
        endpoint = Endpoint(settings.url, settings.secret_env, settings.timeout_seconds, desk.run.clock)
        with closing(endpoint):
            return _Executor(desk, scope, settings, lease, Parties(endpoint, desk.channel(scope))).run()


def _due(desk: Desk, scope: Scope, settings: Actions) -> list[Action]:
    with desk.reading() as reader:
        due = reader.find(Action, actions.c.state.in_(IN_FLIGHT), scope=scope.key)
        if not is_paused(reader):
            due += reader.find(Action, scope=scope.key, state="approved")
            # Without the channel's word, a bill alone creates no record.
            names = [n for n in settings.automatic if n != "create_record" or scope.payments_api]
            is_enabled = actions.c.name.in_(names) & actions.c.may_be_automatic
            proposed = reader.find(Action, is_enabled, scope=scope.key, state="proposed") if names else []
            due += [action for action in proposed if scope.is_live(action.business_date)]
    # Those that have failed before go last, in a new order each cycle, so that none keeps another waiting.
    now = desk.now
    return sorted(due, key=lambda a: (digest(a.id, now) if a.note else "", a.business_date, a.id))


def _others(reader: Reader, action: Action) -> list[Action]:
    found = steps.on_the_order(reader, action.scope, action.evidence)
    return sorted((other for other in found if other.id != action.id), key=lambda other: other.id)


def _logged(action: Action, outcome: str | None, error: Exception | None = None) -> list[str]:
    if not outcome:
        return []
    logs.event("action", error, scope=action.scope, action_id=action.id, action=action.name, outcome=outcome)
    return [outcome]


class _Executor:
    def __init__(self, desk: Desk, scope: Scope, settings: Actions, lease: Lease, parties: Parties) -> None:
        self._desk, self._scope, self._settings, self._lease = desk, scope, settings, lease
        self._parties, self._clearance = parties, Clearance(desk, scope)
        self._due = _due(desk, scope, settings)
        self._orders = Orders(desk, scope, [action.evidence for action in self._due])
        with desk.reading() as reader:
            self._restore = restores.latest(reader.connection)

    def run(self) -> Counter[str]:
        reached: Counter[str] = Counter()
        failures = 0
        for action in self._due:
            try:
                reached.update(_logged(action, self._advance(action)))
                failures = 0
            except OvertakenError:
                return reached + Counter(["overtaken"])
            except (UnreachableError, RefusedError) as error:
                reached.update(_logged(action, self._note(action, str(error)), error))
                if (failures := failures + 1) == MAX_FAILURES:
                    break
        return reached

    def _advance(self, action: Action) -> str | None:
        with self._desk.reading() as reader:
            if reader.get(Action, action.id) != action:
                return None
            others = _others(reader, action)
            # What has been sent is followed up whatever else is going on.
            obstacle = None if action.attempt else self._clearance.obstacle(reader, action, others)
            keyed = action if action.attempt else action.but(attempt=outcomes.next_attempt(reader, action))
        if action.name == "refund" and not self._parties.channel:
            return self._note(action, "a refund needs the channel's API; set actions.channel")
        if obstacle:
            return self._note(action, obstacle)
        # Even a new action is asked about: a restored backup has forgotten what was sent after it.
        asked_at = self._desk.now
        if outcome := self._parties.find(keyed):
            return self._record(keyed, outcome, is_reply=False)
        settling = timedelta(seconds=self._settings.settle_seconds * SETTLE_MARGIN)
        if action.sent_at and asked_at <= action.sent_at + settling:
            return None
        if self._restore and asked_at <= self._restore.at + settling:
            return self._note(action, "what was sent before the restore may still be on its way")
        if forgotten := self._forgotten(keyed):
            return self._record(*forgotten, is_reply=False)
        if action.state == "stuck" or action.tries >= MAX_TRIES:
            return self._hand_over(action, f"{action.tries} tries came to nothing")
        if objection := self._objection(action, others):
            return self._drop(action, objection)
        sent = self._intend(action, keyed, others)
        return self._record(sent, self._parties.send(sent), is_reply=True) if sent else None

    def _forgotten(self, keyed: Action) -> tuple[Action, Outcome] | None:
        """A later attempt, which people approved after the backup when this one had come to nothing."""
        if not self._restore or keyed.business_date > self._scope.date_at(self._restore.at):
            return None
        with self._desk.reading() as reader:
            known = max(keyed.attempt or 0, outcomes.last_attempt(reader, keyed))
        for attempt in range(known + FORGOTTEN_ATTEMPTS, known, -1):
            outcome = self._parties.find(later := keyed.but(attempt=attempt))
            if outcome and outcome.state != "refused":
                return later, outcome
        return None

    def _objection(self, action: Action, others: list[Action]) -> str | None:
        if self._restore and action.id in self._restore.approved:
            return "it may have been rejected after the backup that was restored; ask for it again"
        with self._desk.reading() as reader:
            if lapse := self._clearance.lapse(reader, action):
                return lapse
        order = self._orders.of(action.evidence, others)
        return Recheck(action, order, *self._parties.facts(action, order)).objection()

    def _intend(self, action: Action, keyed: Action, others: list[Action]) -> Action | None:
        """The last look at all that the store knows, in the transaction that commits Recon to sending."""
        with self._desk.change(lease=self._lease) as journal:
            if journal.again(action) != action or _others(journal, action) != others:
                return None
            if self._clearance.obstacle(journal, action, others) or self._clearance.lapse(journal, action):
                return None
            sent = keyed.but(
                state="sent",
                tries=action.tries + 1,
                sent_at=journal.now,
                is_absent=False,
                note=None,
                overdue_at=action.overdue_at or journal.now + OVERDUE,
            )
            journal.save(sent, "intended", f"try {sent.tries} with the key {sent.key}")
            outcomes.begin(journal, sent)
        return sent

    def _record(self, action: Action, outcome: Outcome, *, is_reply: bool) -> str | None:
        if outcome.state == "accepted" and action.reference == outcome.reference and not is_reply:
            return None
        with self._desk.change(lease=self._lease) as journal:
            # Whatever people did meanwhile, what the other side has done is a fact.
            if (current := journal.again(action)).attempt not in (None, action.attempt):
                outcomes.abandon(self._desk, journal, current)
            current = current.but(attempt=action.attempt)
            return outcomes.record(self._desk, journal, current, outcome, is_reply=is_reply)

    def _drop(self, action: Action, why: str) -> str | None:
        # A channel never refuses a request for being old, so a refund that was sent may yet arrive.
        # And under other rules, the endpoint that was asked may not be the one that got the request.
        if action.attempt and (action.name == "refund" or action.rules != plans.rules_version(self._scope)):
            return self._hand_over(action, why)
        with self._desk.change(lease=self._lease) as journal:
            if journal.again(action) != action:
                return None
            steps.end(journal, action, "void", why)
            if action.signers:
                steps.alert(journal, "failed_fix", steps.ticket_of(journal, action), action.id)
        return "void"

    def _hand_over(self, action: Action, why: str) -> str | None:
        if action.state == "stuck" and action.is_absent:
            return None
        with self._desk.change(lease=self._lease) as journal:
            if journal.again(action) != action:
                return None
            journal.save(action.but(state="stuck", is_absent=True, note=why, overdue_at=None), "stuck", why)
            steps.alert(
                journal, "stuck_action", steps.ticket_of(journal, action), f"{action.id} {action.sent_at}"
            )
        return "stuck"

    def _note(self, action: Action, why: str) -> str:
        with self._desk.reading() as reader:
            current = reader.get(Action, action.id) or action
        if current.note != why:
            with self._desk.change(lease=self._lease) as journal:
                journal.save(journal.again(action).but(note=why), "waiting", why)
        return "unknown" if current.state in IN_FLIGHT else "waiting"
