import random

import pytest

from recon.model.errors import UsageError
from tests.books import Books

SHORT = "grace_days = 0\nlifecycle = { lag_days = { settlement = 1 } }"
ORDERS = ("transaction", "payment", "order")


@pytest.fixture
def books(tmp_path):
    return Books(tmp_path, "lifecycle", SHORT)


def sale(name, *states, amounts=(10, 10, 10)):
    ids = [f"{letter}{name}" for letter in "VPS"] + [""]
    return [[(ids[n], ids[n + 1], state, amounts[n])] if state else [] for n, state in enumerate(states)]


def together(*sales):
    return [[row for each in sales for row in each[level]] for level in range(3)]


def test_states_conflict_where_amounts_agree(books):
    books.reconcile(
        *together(
            sale(1, "verified", "paid", "settled"),
            sale(2, "verified", "refunded", "settled"),
            sale(3, "refunded", "refunded", "reversed"),
        )
    )

    assert books.found(", expected_state, actual_state") == [
        (
            *("state_conflict", "V2", "confirmed"),
            "verification verified, payment paid, settlement settled",
            "verification verified, payment refunded, settlement settled",
        )
    ]
    assert books.sql("select matched, confirmed from days") == [(2, 1)]


def test_amounts_that_cancel_are_two_differences(books):
    states = "verified", "paid", "settled"
    books.reconcile(*together(sale(1, *states, amounts=(10, 12, 12)), sale(2, *states, amounts=(10, 8, 8))))

    assert books.open("category, subject_id, document, amount") == [
        ("amount_mismatch", "V1", "payment", 200),
        ("amount_mismatch", "V2", "payment", 200),
    ]


def test_a_late_document_is_pending_and_clears_when_it_comes(books):
    books.reconcile(*sale(1, "verified", "paid", None))
    assert books.found() == [("missing_settlement", "V1", "pending")]

    books.reconcile(*sale(1, None, None, "settled"), on=2)

    assert books.sql("select category, state, day(cleared_on) from differences") == [
        ("missing_settlement", "cleared", 2)
    ]
    assert books.sql("select open_rows from open_items order by business_date") == [(1,), (0,)]


def test_a_settlement_still_pending_past_its_cycle_is_missing(books):
    books.reconcile(*sale(1, "verified", "paid", "pending"))
    assert books.found() == []

    books.pass_days(2)
    assert books.found() == [("missing_settlement", "V1", "confirmed")]

    books.reconcile(*sale(1, None, None, "settled"), on=3)
    assert books.found() == []


def test_unfinished_documents_are_not_stored_one_by_one_before_they_are_due(books):
    books.reconcile(*together(*(sale(n, "verified", "paid", "pending") for n in range(50))))
    assert books.sql("select count(*) from store.cases_rows") == [(1,)]

    books.reconcile(*together(*(sale(n, None, None, "settled") for n in range(1, 50))), on=2)

    assert books.sql("select subject_id, state from store.cases_rows") == [("V0", "confirmed")]


def test_nothing_is_confirmed_while_a_day_that_could_hold_it_is_missing(books):
    books.reconcile(*sale(1, "verified", "paid", None))
    books.pass_days(3, 4)
    assert books.found() == [("missing_settlement", "V1", "pending")]

    books.pass_days(2)
    assert books.found() == [("missing_settlement", "V1", "confirmed")]


@pytest.mark.parametrize(("settled", "found"), [(30, []), (29, [("amount_mismatch", "S", "confirmed")])])
def test_one_settlement_covers_many_payments(books, settled, found):
    verifications = [(f"V{n}", f"P{n}", "verified", 10) for n in range(3)]
    books.reconcile(
        verifications, [(f"P{n}", "S", "paid", 10) for n in range(3)], [("S", "", "settled", settled)]
    )

    assert books.found() == found


def test_a_state_cannot_go_back_and_every_change_is_kept(books):
    books.reconcile(*sale(1, "verified", "refund_pending", "settled"))
    books.reconcile(*sale(1, "refunded", "refunded", "reversed"))
    books.reconcile(*sale(1, None, "paid", None), on=2)

    assert books.found(", actual_state") == [("illegal_transition", "V1", "confirmed", "payment paid")]
    assert sorted(books.sql("select old_state, new_state from state_changes where id = 'P1'"), key=str) == [
        ("refund_pending", "refunded"),
        ("refunded", "paid"),
        (None, "refund_pending"),
    ]


def test_a_state_that_the_table_lacks_is_refused_at_its_line(books):
    found = books.reconcile(*sale(1, "verified", "lost", "settled"))

    assert found.status == "incomplete"
    assert "payment: inbox/payment/2026-12-01.csv, line 2" in found.reason


def test_trace_follows_a_document_both_ways_without_its_settlements_other_payments(books, recon):
    verifications = [(f"V{n}", f"P{n}", "verified", 10) for n in range(2)]
    books.reconcile(verifications, [(f"P{n}", "S", "paid", 10) for n in range(2)], [("S", "", "settled", 20)])

    rows = recon("--workspace", books.root, "trace", "P1", "--json")[1]["rows"]

    assert {(row["source"], row["id"]) for row in rows} == {
        ("verification", "V1"),
        ("payment", "P1"),
        ("settlement", "S"),
    }


def test_the_orders_preset_finds_what_is_missing_and_what_is_unequal(tmp_path):
    books = Books(tmp_path, "lifecycle", 'grace_days = 0\nlifecycle = { preset = "orders" }', ORDERS)
    books.reconcile(
        *together(
            sale(1, "succeeded", None, None),
            sale(2, "succeeded", "succeeded", None),
            sale(3, "succeeded", "succeeded", "paid", amounts=(10, 10, 9)),
            sale(4, "failed", None, None),
        )
    )

    assert books.open("category, subject_id") == [
        ("amount_mismatch", "V3"),
        ("missing_order", "V2"),
        ("missing_payment", "V1"),
    ]


@pytest.mark.parametrize(
    ("first", "found"), [(("refunded",) * 2, []), (("succeeded", "failed"), ["state_conflict"])]
)
def test_an_orders_other_payment_may_have_been_refunded_or_have_failed(tmp_path, first, found):
    books = Books(tmp_path, "lifecycle", 'lifecycle = { preset = "orders" }', ORDERS)

    books.reconcile(
        [("T1", "P1", first[0], 10), "T2,P2,succeeded,10"],
        [("P1", "O", first[1], -10), "P2,O,succeeded,10"],
        ["O,,paid,10"],
    )

    assert books.open() == found


def test_a_refund_months_later_still_needs_its_settlement_reversed(books):
    books.reconcile(*sale(1, "verified", "paid", "settled"))
    books.reconcile(*sale(1, "refunded", "refunded", None), on=100)

    assert books.open() == ["state_conflict"]


def test_a_sum_is_not_confirmed_short_while_a_day_of_its_cycle_is_missing(books):
    books.pass_days(2, 3, 4)
    books.reconcile(["V1,P1,verified,10"], ["P1,S,paid,10"], ["S,,settled,20"], on=5)
    assert books.open("category, state") == [("amount_mismatch", "pending")]

    books.reconcile(["V2,P2,verified,10"], ["P2,S,paid,10"], [])

    assert books.found() == []


@pytest.mark.parametrize("other", ["P1,S1,paid,1", "P1,S2,paid,10"])
def test_two_versions_of_a_document_at_once_are_never_resolved_in_silence(books, other):
    books.reconcile(["V1,P1,verified,10"], ["P1,S1,paid,10", other], ["S1,,settled,10"])

    assert ("illegal_transition", "payment paid in two versions at once") in books.open(
        "category, actual_state"
    )


def test_a_row_without_a_time_is_not_taken_for_midnight(books):
    books.deliver(1, *sale(1, "verified", "paid", None))
    books.file("settlement").write_text(
        "id,state,amount,occurred_at\nS1,pending,10,2026-12-01 10:00\nS1,settled,10,\n"
    )

    assert (books.statuses(1), books.found()) == (["matched"], [])


OWN_TABLE = """grace_days = 0
[scope.lifecycle]
documents = [
    { name = "quote", states = ["won"] }, { name = "delivery", states = ["sent"] },
    { name = "invoice", states = ["issued", "credited"] }, { name = "receipt", states = ["paid"] },
]
combinations = [["won", "sent", "issued", "paid"], ["won", "sent", "credited", "%s"]]
"""
OWN_NAMES = ("quote", "delivery", "invoice", "receipt")


def test_a_rule_table_has_any_number_of_documents(tmp_path):
    books = Books(tmp_path, "lifecycle", OWN_TABLE % "-", OWN_NAMES)
    books.reconcile(
        ["Q1,D1,won,5", "Q2,D2,won,5"],
        ["D1,I1,sent,5", "D2,I2,sent,5"],
        ["I1,R1,issued,5", "I2,,credited,5"],
        [],
    )

    assert books.found() == [("missing_receipt", "Q1", "confirmed")]


def test_a_combination_of_an_unknown_state_is_refused(tmp_path):
    with pytest.raises(UsageError, match="combination 2: lost is no state of receipt"):
        Books(tmp_path, "lifecycle", OWN_TABLE % "lost", OWN_NAMES).run(1)


HISTORIES = [
    [["verified"], ["verified"], ["verified", "refunded"], ["revoked"], ["refunded", "verified"], []],
    [["paid"], ["paid"], ["paid", "refunded"], ["refund_pending"], ["refunded", "paid"], []],
    [["settled"], ["pending", "settled"], ["pending"], ["settled", "reversed"], ["reversed", "pending"], []],
]


def naive(histories, amounts):
    """The vouchers preset in plain words, once every lag is over."""
    if any(len(h) > 1 and h[0] in ("refunded", "reversed") for h in histories):
        return "illegal_transition"
    v, p, s = (history[-1] if history else None for history in histories)
    fitting = [
        (a, b, c)
        for a in ("verified", "revoked", "refunded")
        for b in ("paid", "refund_pending", "refunded")
        for c in ("pending", "settled", "reversed", None)
        if (a == "verified" and b != "refunded" and c in ("settled", "pending"))
        or (a == "revoked" and c in ("reversed", None))
        or (a == "refunded" and (b == "refund_pending" or (b == "refunded" and c in ("reversed", None))))
        if v in (a, None) and p in (b, None) and s in (c, None)
    ]
    if not fitting:
        return "state_conflict"
    if (v, p, s) not in fitting:
        return "missing_" + ("verification" if not v else "payment" if not p else "settlement")
    if (v != "revoked" and amounts[0] != amounts[1]) or (s and p != "refunded" and amounts[1] != amounts[2]):
        return "amount_mismatch"
    return "missing_settlement" if s == "pending" else None


@pytest.mark.parametrize("seed", range(3))
def test_lifecycle_agrees_with_a_naive_model_in_any_order_of_days(books, seed):
    dice, expected = random.Random(seed), []
    days = {on: ([], [], []) for on in range(1, 6)}
    for name in range(300):
        histories = [dice.choice(options) for options in HISTORIES]
        if not histories[1]:  # Nothing else ties the other two together.
            histories[dice.choice([0, 2])] = []
        amounts = [dice.choice([10] * 9 + [11]) for _ in range(3)]
        ids = [f"V{name}", f"P{name}", f"S{name}", ""]
        for level, history in enumerate(histories):
            for state, on in zip(history, sorted(dice.sample(range(1, 5), len(history))), strict=True):
                days[on][level].append((ids[level], ids[level + 1], state, amounts[level]))
        if any(histories) and (category := naive(histories, amounts)):
            expected.append(
                (category, next(i for i, h in zip(ids, histories, strict=False) if h), "confirmed")
            )
    for on, sources in days.items():
        books.deliver(on, *sources)
    for on in dice.sample(list(days), len(days)):
        books.run(on)

    assert books.found() == sorted(expected)
    assert books.sql("select sum(confirmed), sum(pending) from days") == [(len(expected), 0)]
