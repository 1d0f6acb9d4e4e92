"""Small, crowded worlds, in which ids collide far more often than they do in life."""

import os
import random
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pytest

from recon.matchers.channel import twins
from recon.matchers.clearing import pieces, reach
from recon.store import key_index
from tests.matchers import naive
from tests.shop import Shop

SEEDS = range(int(os.environ.get("RECON_SEEDS", "12")))


def some_row(rng, side, on, pool):
    kind = rng.choices(["payment", "refund", "chargeback", "fee"], [12, 6, 1, 1])[0]

    def name(prefix, empty, size=pool):
        return None if rng.random() < empty else f"{prefix}{rng.randrange(size)}"

    return naive.Row(
        side=side,
        day=on,
        kind=kind,
        id=name("L", 0.1, pool * 3) if side == "local" else None,
        order=name("O", 0.08),
        refund=name("R", 0.3, 2) if kind == "refund" else None,
        txn=name("T", 0.5 if side == "local" else 0.08, pool * 2),
        status=rng.choices(
            ["succeeded", "pending", "failed", "closed"], [8 if side == "local" else 60, 1, 1, 1]
        )[0],
        amount=rng.choice([100, 100, 100, 101, 200, 300]),
        fee=rng.choice([None, 1, 1, 1, 2]),
        currency=rng.choices(["CNY", "USD"], [25, 1])[0],
        minute=rng.choice([None, 0, 0, 3, 30]),
    )


def some_world(rng, days, aliases=0.5):
    """Mostly true records of bill rows, some with a field changed, some on another day or twice."""
    rows, pool = [], rng.choice([4, 12, 40])
    for _ in range(rng.randrange(10, 45)):
        bill = some_row(rng, "bill", rng.choice(days), pool)
        other = some_row(rng, "local", rng.choice(days), pool)
        record = replace(bill, side="local", id=other.id, txn=rng.choice([bill.txn, None]))
        changes = rng.sample(
            ["day", "order", "status", "amount", "fee", "currency", "minute", "txn"], rng.choice([0, 0, 1, 2])
        )
        record = replace(record, **{name: getattr(other, name) for name in changes})
        again = [replace(row, day=other.day) for row in (bill, record)]
        parts = [replace(record, id=f"{other.id}-{n}", amount=50) for n in range(bill.amount // 50)]
        shapes = [
            [bill, record],
            [bill],
            [other],
            [bill, record, *again],
            [bill, record, rng.choice(again)],
            [bill, *parts],
        ]
        rows += rng.choices(shapes, [12, 2, 2, 1, 2, 1])[0]
    return with_aliases(rng, rows) if rng.random() < aliases else rows


def with_aliases(rng, rows):
    """Some bill rows get an alias, often one that others have too, and some records quote it."""
    aliases = {row.txn: f"P{rng.randrange(12)}" for row in rows if row.txn and rng.random() < 0.7}
    return [
        replace(row, alias=aliases.get(row.txn))
        if row.side == "bill"
        else replace(row, txn=rng.choice([row.txn, *[aliases.get(row.txn, row.txn)] * 2]))
        for row in rows
    ]


def some_rules(rng):
    groups = [("order_id", rng.choice(["1:N", "N:1", "N:M", "N:M"])), ("channel_txn_id", "1:N")]
    return naive.Rules(
        rng.choice([0, 0, 1]), rng.choice([None, None, 5]), tuple(rng.sample(groups, rng.choice([0, 1, 2])))
    )


def open_shop(root, rules, grace, lookback=35):
    groups = ", ".join(f'{{ key = "{key}", shape = "{shape}" }}' for key, shape in rules.groups)
    lines = [
        f"grace_days = {grace}",
        f"lookback_days = {lookback}",
        f'amount_tolerance = "0.0{rules.tolerance}"',
    ]
    lines += [f"groups = [{groups}]", f'time_tolerance = "{rules.minutes}m"' if rules.minutes else ""]
    return Shop(root, rules="\n".join(lines))


def deliver(shop, rows, on, rng):
    for side in ("bill", "local"):
        own = [row for row in rows if (row.side, row.day) == (side, on)]
        shop.write(side, [as_record(row) for row in rng.sample(own, len(own))], on)


def as_record(row):
    return {
        "id": row.id,
        "kind": row.kind,
        "order_id": row.order,
        "refund_id": row.refund,
        "channel_txn_id": row.txn,
        "alias_id": row.alias,
        "status": row.status,
        "amount": f"{row.amount // 100}.{row.amount % 100:02}",
        "fee": row.fee and f"0.0{row.fee}",
        "currency": row.currency,
        "occurred_at": None if row.minute is None else datetime(2026, 12, 1) + timedelta(minutes=row.minute),
    }


def cases(shop):
    return Counter(
        shop.sql("""
            select
                (case_date - date '2026-11-30')::integer, kind, coalesce(category, outcome), pass,
                count(*) filter (side = 'bill'), coalesce(sum(amount) filter (side = 'bill'), 0),
                count(*) filter (side = 'local'), coalesce(sum(amount) filter (side = 'local'), 0)
            from store.placings p
            join store.numbered_entries e using (scope, side, row_no)
            where p.day = e.business_date
            group by case_date, case_no, kind, category, outcome, pass
        """)
    )


def everything(shop):
    """All that must not depend on order: not lines, versions, or the history of what was once open."""
    return [
        shop.sql(f"{query} order by all")
        for query in (
            "select * exclude (channel_line, local_line, version) from differences where state <> 'cleared'",
            "select * exclude (match_id, channel_line, local_line) from matches",
            "select * exclude (line, match_id) from outcomes",
            "select * exclude (version, matched_version, cleared) from days",
        )
    ]


@pytest.fixture(autouse=True)
def tiny_buckets_in_every_other_world(monkeypatch, seed):
    if seed % 2:
        monkeypatch.setattr(key_index, "BUCKET_ROWS", 5)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_matcher_agrees_with_the_naive_model_in_any_order_of_rows_and_days(tmp_path, seed):
    rng = random.Random(seed)
    days = list(range(1, rng.choice([1, 2, 3]) + 1))
    rows, rules = some_world(rng, days), some_rules(rng)
    shop = open_shop(tmp_path, rules, grace=2)
    for on in rng.sample(days, len(days)):
        deliver(shop, rows, on, rng)
        shop.run(on)

    expected = Counter(naive.outcomes(rows, rules))
    assert cases(shop) == expected
    assert shop.sql("select count(*) from outcomes") == [(len(rows),)]
    assert shop.sql("select sum(matched) from days") == [
        (sum(n for case, n in expected.items() if case[2] == "matched"),)
    ]
    assert shop.sql("select count(*) - count(distinct difference_id) from differences") == [(0,)]


@pytest.mark.parametrize("seed", SEEDS)
def test_results_are_a_function_of_the_current_files_whatever_came_before(tmp_path, seed):
    rng = random.Random(seed)
    days = [1, 2, 3, 4, 6]
    rows, rules = some_world(rng, days), some_rules(rng)
    windows = rng.choice([(0, 1), (1, 1), (1, 2), (1, 35)])
    at_once, piecemeal = (open_shop(tmp_path / name, rules, *windows) for name in ("at_once", "piecemeal"))
    for on in days:
        deliver(at_once, rows, on, rng)
    at_once.run(*days)

    mistaken = rng.sample(rows, len(rows) // 2) + some_world(rng, days)
    deliveries = rng.sample(days + rng.sample(days, 2), len(days) + 2)
    for number, on in enumerate(deliveries):
        deliver(piecemeal, mistaken if on in deliveries[number + 1 :] else rows, on, rng)
        piecemeal.run(on)

    assert everything(piecemeal) == everything(at_once)
    assert piecemeal.sql("select last(open_rows order by business_date) from open_items") == [
        (len(at_once.open()),)
    ]


@pytest.mark.parametrize("seed", SEEDS[:12])
def test_the_shortcuts_decide_nothing_of_their_own(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    rows, rules = some_world(rng, [1, 2]), some_rules(rng)
    quick, plain = (open_shop(tmp_path / name, rules, grace=1) for name in ("quick", "plain"))
    for shop in (quick, plain):
        for on in (1, 2):
            deliver(shop, rows, on, rng)
    quick.run(1, 2)

    monkeypatch.setattr(twins, "meetings", lambda *_: [])
    monkeypatch.setattr(reach, "is_crowded", lambda _calendar, _day, links: np.ones(links.height, bool))
    plain.run(1, 2)

    assert plain.sql("select count(*) from store.rulings_rows") == [(len(rows),)]
    assert everything(quick) == everything(plain)


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_working_in_pieces_changes_nothing(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    rows, rules = some_world(rng, [1, 2]), some_rules(rng)
    whole, pieced = (open_shop(tmp_path / name, rules, grace=1) for name in ("whole", "pieced"))
    for shop in (whole, pieced):
        for on in (1, 2):
            deliver(shop, rows, on, rng)
            shop.run(on)
        monkeypatch.setattr(pieces, "ROWS_AT_ONCE", 9)
        monkeypatch.setattr(key_index, "BUCKET_ROWS", 4 + seed)
        monkeypatch.setattr(key_index, "PIECE_ROWS", 3)
        monkeypatch.setattr(key_index, "_SMALL_ROWS", 1)
    assert everything(pieced) == everything(whole)
