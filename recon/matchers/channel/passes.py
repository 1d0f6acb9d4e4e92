"""The matching rules, on real text. Each step is a SQL file that places rows into cases."""

from collections.abc import Sequence
from itertools import product

from recon.model.kinds import REFUNDS
from recon.model.scope import Scope
from recon.store import duck


def prepare(db: duck.Connection, scopes: Sequence[Scope]) -> None:
    """The scopes have the same rules. A row's `scope_no` is its scope's place among them."""
    scope = scopes[0]
    duck.bind(
        db,
        scopes=[each.key for each in scopes],
        matcher=scope.matcher,
        currency=scope.currency,
        is_unclaimed=scope.is_unclaimed,
        totalled=list(scope.totalled),
        refunds=list(REFUNDS),
        amount_tolerance=scope.tolerance_minor,
        time_tolerance_us=scope.time_tolerance_us,
    )
    _run(db, "comparisons")


def place(db: duck.Connection, scope: Scope) -> None:
    """Put each of `rows` into exactly one case in `placed`, and add the cases to `links`."""
    _run(db, "set_aside")
    if _has_rows(db, "members"):
        _run(db, "by_hand")
    if _has_rows(db, "rows where alias_key is not null or kind in ('credit', 'debit')"):
        _run(db, "by_alias")
    _run(db, "by_channel_id")
    _by_order(db)
    for group in scope.groups:
        duck.bind(db, key=group.key, shape=group.shape)
        _run(db, "by_group")
    _run(db, "unpaired")
    _run(db, "links")


def judge(db: duck.Connection) -> None:
    """Define `settled`: each of `links` with its evidence, category and id, unless a decision ends it."""
    _run(db, "judge")
    db.execute("create view settled as from judged")
    if _has_rows(db, "decisions where type in ('write_off', 'refund')"):
        _run(db, "settle")


def mark(db: duck.Connection) -> None:
    """Have `settled` take in `marks`: the rows whose other side is in another scope."""
    _run(db, "marked")


def _by_order(db: duck.Connection) -> None:
    """From the surest evidence to the weakest, skipping the rounds that nobody could enter."""
    waiting = _run(db, "waiting_by_order").fetchall()
    for by_refund_id, succeeded in product((True, False), repeat=2):
        if (succeeded, True) in waiting or (not by_refund_id and (succeeded, False) in waiting):
            for equal in ("amount and fee", "amount", "nothing"):
                duck.bind(db, by_refund_id=by_refund_id, succeeded=succeeded, equal=equal)
                _run(db, "by_order")


def _has_rows(db: duck.Connection, rows: str) -> bool:
    return db.execute(f"from {rows} limit 1").fetchone() is not None


def _run(db: duck.Connection, step: str) -> duck.Connection:
    return db.execute(duck.script(__package__, step))
