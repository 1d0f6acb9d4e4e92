"""Join the documents into chains, for any number of them, and ask the rule table about their states."""

import polars as pl

from recon.model.lifecycle import ABSENT, States
from recon.model.scope import Scope
from recon.store import duck

# A chain's states are one number, with this many bits for each document. 0 is a document that is absent.
_BITS = 5
# A settlement may cover a month.
_SUM_DAYS = 35
_VERDICTS = pl.Schema(
    {"states": pl.Int64, "actual": pl.String, "category": pl.String, "level": pl.Int8}
    | {"expected": pl.String, "is_latent": pl.Boolean}
)
_FIELDS = ("first_date", "first_row", "last_date", "last_row", "changed_on", "amount", "illegal")


class Chains:
    def __init__(self, db: duck.Connection, scope: Scope) -> None:
        rules = scope.documents
        self._db, self._rules, self._legal = db, rules, rules.legal
        self._levels = range(len(rules.documents))
        documents = list(enumerate(rules.documents))
        states = [(n, state, code) for n, d in documents for code, state in enumerate(d.states, 1)]
        moves = [
            (n, code, documents[n][1].states.index(target) + 1)
            for n, state, code in states
            for target in documents[n][1].reachable(state)
        ]
        lags = [scope.lag_days_of(name) for name in rules.names]
        small = pl.Int8
        duck.load(
            db,
            "states",
            pl.DataFrame(states, {"level": small, "state": pl.String, "code": small}, orient="row"),
        )
        duck.load(
            db,
            "moves",
            pl.DataFrame(moves, dict.fromkeys(("level", "source", "target"), small), orient="row"),
        )
        levels = {"level": list(self._levels), "side": scope.sides, "name": rules.names, "lag": lags}
        duck.load(db, "levels", pl.DataFrame(levels, schema_overrides={"level": small, "lag": pl.Int32}))
        duck.bind(
            db,
            longest_lag=max(lags),
            sum_days=max(_SUM_DAYS, *lags),
            conflict_days=scope.grace_days_of("document"),
        )

    def align(self) -> None:
        """Fill `suspects` with the chains that are not plainly clean, and `verdicts` for their states."""
        for level in self._levels:
            self._db.execute(self._level(level))
        clean = [
            self._number(states) for states in self._legal if not self._rules.verdict(states, self._legal)
        ]
        duck.load(self._db, "clean", pl.DataFrame({"states": clean}, {"states": pl.Int64}))
        self._db.execute(self._suspects())
        found = [number for (number,) in self._db.execute("select distinct states from suspects").fetchall()]
        duck.load(self._db, "verdicts", pl.DataFrame([self._verdict(number) for number in found], _VERDICTS))

    def _level(self, level: int) -> str:
        """The documents of one sort, each with what those that lead to it come to."""
        document = self._rules.documents[level]
        void = [code for code, state in enumerate(document.states, 1) if state in document.void]
        is_compared = level > 0 and document.name not in self._rules.amounts_differ
        return duck.script(__package__, "level").format(
            level=level,
            void=f"{void}::tinyint[]",
            sums=f"level_{level - 1}_sums" if is_compared else "no_sums",
        )

    def _suspects(self) -> str:
        joins = "".join(f" full join level_{n} d{n} on d{n - 1}.ref = d{n}.key" for n in self._levels[1:])
        number = " + ".join(f"(coalesce(d{n}.code, 0)::bigint << {_BITS * n})" for n in self._levels)
        is_odd = " or ".join(f"d{n}.illegal is not null or d{n}.is_off" for n in self._levels)
        places = ", ".join(
            f"if(d{n}.key is null, null, {{'level': {n}, 'is_off': d{n}.is_off, 'owed': d{n}.owed, "
            f"'size': d{n}.size, {', '.join(f'{name!r}: d{n}.{name}' for name in _FIELDS)}}})"
            for n in self._levels
        )
        return f"""
            create table suspects as
            select {number} as states, list_filter([{places}], lambda d: d is not null) as documents
            from level_0 d0{joins}
            where states not in (select states from clean) or {is_odd}
        """

    def _number(self, states: States) -> int:
        codes = (
            (ABSENT, *d.states).index(state) for d, state in zip(self._rules.documents, states, strict=True)
        )
        return sum(code << _BITS * level for level, code in enumerate(codes))

    def _verdict(self, number: int) -> dict[str, object]:
        codes = (number >> _BITS * level & (1 << _BITS) - 1 for level in self._levels)
        states = tuple(
            (ABSENT, *d.states)[code] for d, code in zip(self._rules.documents, codes, strict=True)
        )
        verdict = self._rules.verdict(states, self._legal)
        return {"states": number, "actual": self._rules.describe(states)} | (vars(verdict) if verdict else {})
