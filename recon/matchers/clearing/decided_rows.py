"""The desk's decisions that a round of clearing meets, and the rows that they name."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date

import numpy as np
import polars as pl

from recon.matchers.clearing.calendar import Calendar
from recon.model.decision import Decision, Member
from recon.model.kinds import Side
from recon.store import duck
from recon.store.key_index import NO_KEY, KeyIndex, Rows, hashed

Found = dict[tuple[date, Side], Rows]

_MEMBER = dict.fromkeys(Member.model_fields, pl.String) | {"business_date": pl.Date, "amount": pl.Int64}
_AMOUNTS = ("channel_amount", "local_amount", "channel_fee", "local_fee", "contract_fee")
_DECISION = (
    dict.fromkeys(
        (
            "decision_id",
            "type",
            "difference_id",
            "category",
            "order_id",
            "local_order_id",
            "channel_txn_id",
            "refund_id",
            "refund_txn_id",
        ),
        pl.String,
    )
    | dict.fromkeys(_AMOUNTS, pl.Int64)
    | {"business_date": pl.Date}
)


class Decided:
    """A decision ties its rows together as a shared key would, however far apart they are."""

    def __init__(self, calendar: Calendar) -> None:
        self._calendar = calendar
        self._met_days: set[date] = set()
        self.decisions: dict[str, Decision] = {}
        self.rows: defaultdict[tuple[date, Side], list[Rows]] = defaultdict(list)

    def meet(self, days: Iterable[date]) -> Found:
        """The rows that may be named by the decisions about these days, if not given before."""
        if not (new_days := set(days) - self._met_days):
            return {}
        self._met_days |= new_days
        members: defaultdict[tuple[date, Side], list[Member]] = defaultdict(list)
        for decision in self._calendar.decisions(min(new_days), max(new_days)):
            if self.decisions.setdefault(decision.id, decision) is decision:
                for member in decision.members:
                    members[member.business_date, member.side].append(member)
        matched = self._calendar.near({day for day, _ in members}, 0)
        found = {
            place: _candidates(self._calendar.index(*place), named)
            for place, named in members.items()
            if place[0] in matched
        }
        for place, rows in found.items():
            self.rows[place].append(rows)
        return found

    def load(self, db: duck.Connection) -> None:
        decisions = sorted(self.decisions.values(), key=lambda decision: decision.id)
        facts = [
            (d.evidence.model_dump() if d.evidence else {}) | dict(d) | {"decision_id": d.id}
            for d in decisions
        ]
        members = [dict(m) | {"decision_id": d.id, "type": d.type} for d in decisions for m in d.members]
        duck.load(
            db,
            "decisions",
            pl.DataFrame([{name: f.get(name) for name in _DECISION} for f in facts], _DECISION),
        )
        duck.load(
            db, "members", pl.DataFrame(members, {"decision_id": pl.String, "type": pl.String} | _MEMBER)
        )


def _candidates(index: KeyIndex, members: list[Member]) -> Rows:
    named = pl.DataFrame([dict(member) for member in members], _MEMBER)
    keys = [key for key in index.keys if key != "alias_id"]
    found = [index.find(key, np.sort(named.select(hashed(key)).to_series().to_numpy())) for key in keys]
    if named.select(pl.all_horizontal(pl.col(keys).is_null()).any()).item():
        is_keyless = np.logical_and.reduce([index.hashes(key) == NO_KEY for key in keys])
        found.append(np.flatnonzero(is_keyless).astype(np.int32))
    return np.concatenate(found)
