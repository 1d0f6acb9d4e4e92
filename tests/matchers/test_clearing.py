"""What later days and reissued files do to a difference."""

import polars as pl
import pytest

from recon.matchers.channel import passes
from recon.model.errors import ConservationError
from recon.store import key_index
from tests.shop import day, pay, refund

A = pay("A")


def history(shop, columns="category, state"):
    return shop.sql(f"select {columns} from differences order by business_date, category")


def test_a_payment_before_midnight_on_tomorrows_bill_is_cleared_and_stays_on_record(shop):
    shop.reconcile([], [A], on=1)
    assert history(shop) == [("missing_channel", "pending")]
    shop.reconcile([A], [], on=2)
    assert history(shop, "business_date, state, cleared_on") == [(day(1), "cleared", day(2))]
    assert shop.sql("select matched from days order by business_date") == [(0,), (1,)]
    assert shop.sql(
        "select opening_rows, new_rows, cleared_rows, open_rows, open_amount"
        " from open_items order by business_date"
    ) == [
        (0, 1, 0, 1, 1000),
        (1, 0, 1, 0, 0),
    ]


def test_a_one_sided_difference_is_confirmed_once_the_days_around_it_are_matched(shop):
    shop.reconcile([A], [], on=2)
    shop.reconcile([], [], on=3)
    assert shop.open("state") == ["pending"]
    shop.reconcile([], [], on=1)
    assert shop.open("state") == ["confirmed"]


def test_a_gap_stops_no_later_day_and_confirms_nothing_beside_it(shop):
    for on in (1, 3, 4, 5):
        shop.deliver(on, [pay(f"T{on}")], [])
    shop.run(1, 2, 3, 4, 5)
    assert shop.open("business_date, state") == [
        (day(1), "pending"),
        (day(3), "pending"),
        (day(4), "confirmed"),
        (day(5), "pending"),
    ]


def test_a_neighbour_that_has_become_incomplete_confirms_nothing_until_it_heals(shop):
    shop.reconcile([], [], on=1)
    shop.file("bill", 1).write_text("<html>")
    shop.deliver(2, [A], [])
    shop.deliver(3, [], [])
    shop.run(1, 2, 3)
    assert shop.open("state") == ["pending"]
    shop.reconcile([], [], on=1)
    assert shop.open("state") == ["confirmed"]


def test_grace_can_be_set_for_each_kind(shop):
    shop.configure(rules="grace_days = { default = 0, refund = 2 }")
    waiting = refund("R", "O", "R1")
    shop.reconcile([A, waiting], [waiting | {"status": "pending"}])
    shop.reconcile([], [], on=2)
    assert shop.open("category, state") == [("local_unpaid", "pending"), ("missing_local", "confirmed")]
    shop.reconcile([], [], on=3)
    assert shop.open("state") == ["confirmed"] * 2


def test_a_late_callback_clears_a_confirmed_difference(shop):
    shop.reconcile([A], [A | {"status": "pending", "channel_txn_id": None}])
    assert history(shop) == [("local_unpaid", "confirmed")]
    shop.reconcile([], [A], on=20)
    assert history(shop) == [("local_unpaid", "cleared")]
    assert shop.sql("select outcome from outcomes where side = 'local' order by business_date") == [
        ("superseded",),
        ("matched",),
    ]


def test_a_later_export_can_also_spoil_a_clean_pair(shop):
    shop.reconcile([A], [A])
    shop.reconcile([], [A | {"amount": "1.00"}], on=9)
    assert shop.open("business_date, category") == [(day(1), "amount_mismatch")]


@pytest.mark.parametrize(("on", "categories"), [(36, []), (37, ["missing_channel", "missing_local"])])
def test_rows_meet_only_within_the_lookback(shop, on, categories):
    shop.reconcile([], [A])
    shop.reconcile([A], [], on=on)
    assert shop.open() == categories


@pytest.mark.parametrize("first", ["bill", "local"])
def test_a_shorter_lookback_undoes_a_pair_on_both_its_days(shop, first):
    sides = ([A], []) if first == "bill" else ([], [A])
    shop.reconcile(*sides, on=1)
    shop.reconcile(*sides[::-1], on=10)
    shop.configure(rules="lookback_days = 3").run(10)
    assert (shop.open(), shop.sql("from matches")) == (["missing_channel", "missing_local"], [])


def test_a_record_overwritten_by_a_second_payment_days_later_backs_only_one(shop):
    second = pay("B", "O-A", id=A["id"])
    shop.reconcile([A], [A], on=1)
    shop.reconcile([second], [second], on=9)
    assert shop.open("channel_txn_id, category") == [("A", "duplicate_payment")]


@pytest.mark.parametrize("on", [2, 30])
def test_a_pair_repeated_on_another_day_never_counts_twice(shop, on):
    shop.reconcile([A], [A], on=1)
    shop.reconcile([A], [A], on=on)
    assert shop.open("business_date, category") == [(day(on), "duplicate_channel")]
    assert shop.sql("select sum(matched) from days") == [(1,)]


def test_a_difference_keeps_its_id_while_its_evidence_changes(shop):
    shop.reconcile([], [A])
    [first] = shop.open("difference_id")
    shop.reconcile([A | {"amount": "11.00"}], [], on=2)
    assert history(shop, "difference_id, business_date, category") == [(first, day(2), "amount_mismatch")]
    shop.reconcile([A], [], on=2)
    assert history(shop, "difference_id, state") == [(first, "cleared")]
    shop.reconcile([], [], on=2)
    assert history(shop, "difference_id, business_date, state") == [(first, day(1), "confirmed")]


def test_a_changed_anchor_records_what_superseded_it(shop):
    shop.reconcile([], [A | {"channel_txn_id": None}])
    shop.reconcile([A | {"amount": "11.00"}], [], on=2)
    (_, heir, state), (successor, _, _) = history(shop, "difference_id, superseded_by, state")
    assert (heir, state) == (successor, "cleared")


def test_a_reissued_file_is_a_new_version_that_can_take_a_partner_away(shop):
    shop.reconcile([], [A], on=1)
    shop.reconcile([A], [], on=2)
    assert shop.reconcile([pay("B")], [pay("B")], on=2).version == 2
    assert shop.open("business_date, category") == [(day(1), "missing_channel")]


def test_every_change_of_a_reissued_file_is_found_whatever_its_bucket(shop, monkeypatch):
    monkeypatch.setattr(key_index, "BUCKET_ROWS", 7)
    rows = [pay(f"T{n:02}") for n in range(50)]
    shop.reconcile(rows[:30], rows)
    shop.reconcile(rows[20:], rows)
    assert shop.sql("select channel_txn_id, change from changes order by all") == [
        (f"T{n:02}", "removed" if n < 20 else "added") for n in (*range(20), *range(30, 50))
    ]


def test_results_do_not_depend_on_the_hashes_being_good(shop, monkeypatch):
    """With four index buckets, nearly every lookup finds strangers, and text must decide."""
    good = key_index.hashed
    monkeypatch.setattr(
        key_index,
        "hashed",
        weak := lambda *a, **k: pl.when(good(*a, **k) != 0).then(good(*a, **k) % 2**30 | 2**40).otherwise(0),
    )
    monkeypatch.setattr("recon.matchers.clearing.reach.hashed", weak)
    rows = [pay(f"T{n}") for n in range(40)]
    shop.reconcile(rows[:21], rows[:20], on=1)
    shop.reconcile(rows[21:39], rows[20:], on=2)
    assert shop.open("category, channel_txn_id") == [("missing_channel", "T39")]
    assert shop.sql("select count(*) from store.standing_twins") == [(38,)]


def test_an_id_whose_hash_has_no_leading_bits_finds_its_partner(shop, monkeypatch):
    monkeypatch.setattr(pl.Expr, "hash", lambda text, seed: text.str.len_bytes().cast(pl.UInt64) * 0)
    shop.reconcile([], [A | {"order_id": None}], on=1)
    shop.reconcile([A | {"order_id": None}], [], on=2)
    assert shop.open() == []


def test_the_key_index_is_rebuilt_when_it_is_missing(shop):
    shop.reconcile([A], [])
    indexes = list(shop.root.rglob("*.index"))
    assert indexes
    for index in indexes:
        index.unlink()
    shop.reconcile([], [A], on=2)
    assert shop.open() == []


@pytest.mark.parametrize(
    "fault",
    [
        "delete from placed where ref = (select max(ref) from placed)",
        "insert into placed select * from placed limit 1",
        "update links set channel_amount = channel_amount + 1",
        "delete from links where ordinal is null",
        "update rows set amount = amount + 1",
    ],
)
def test_a_run_that_loses_or_doubles_a_row_or_a_minor_unit_fails_and_publishes_nothing(
    shop, monkeypatch, fault
):
    place = passes.place
    monkeypatch.setattr(passes, "place", lambda db, scope: (place(db, scope), db.execute(fault)))
    with pytest.raises(ConservationError):
        shop.reconcile([A, A, pay("B")], [A])
    assert shop.sql("select status, matched from days") == [("ready", 0)]
    assert shop.sql("from differences") == []


@pytest.mark.parametrize(
    ("change", "found"),
    [
        (lambda rows: rows.with_columns(amount=pl.col("amount") + 1), "1000 minor units"),
        (lambda rows: pl.concat([rows, rows]), "but has 2"),
    ],
)
def test_entries_that_changed_after_capture_fail_the_run(shop, change, found):
    stored = shop.root / "var/lake" / shop.reconcile([A], [A]).snapshots["bill"].entries.path
    change(pl.read_parquet(stored)).write_parquet(stored)
    with pytest.raises(ConservationError, match=found):
        shop.run(1, rematch=True)
