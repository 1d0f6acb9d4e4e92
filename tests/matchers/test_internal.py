import random

import pytest

from tests.books import Books
from tests.shop import noon


@pytest.fixture
def books(tmp_path):
    return Books(tmp_path, "internal", "grace_days = 0")


def test_a_lost_and_a_doubled_posting_do_not_cancel(books):
    events = [(f"E{n}", "payment", f"O{n}", 10) for n in range(1, 5)]
    vouchers = ["V1,E2,payment,O2,10", "V2,E2,payment,O2,10", "V3,E3,payment,O3,12", "V4,E4,payment,O4,8"]

    books.reconcile(events, vouchers)

    assert books.sql("select channel_amount = local_amount from days") == [(True,)]
    assert books.open("category, order_id") == [
        ("amount_mismatch", "O3"),
        ("amount_mismatch", "O4"),
        ("duplicate_voucher", "O2"),
        ("missing_voucher", "O1"),
    ]


def test_vouchers_without_a_reference_go_by_order(books):
    books.reconcile(["E1,payment,O1,10"], ["V1,,payment,O1,10", "V2,,payment,O1,10", "V3,,payment,O9,5"])

    assert books.open("category, order_id") == [("duplicate_voucher", "O1"), ("missing_event", "O9")]


def test_a_voucher_of_the_wrong_sign_is_a_wrong_posting(books):
    books.reconcile(["E1,payment,O1,10"], ["V1,E1,payment,O1,-10"])

    assert books.open("category, amount") == [("amount_mismatch", 2000)]


def test_a_fee_needs_its_voucher_too(books):
    books.reconcile(["E1,fee,O1,-3", "E2,fee,O2,-3"], ["V1,E1,fee,O1,-3"])

    assert books.open("category, order_id") == [("missing_voucher", "O2")]


def test_during_the_day_a_wrong_posting_is_confirmed_and_a_lost_one_waits_for_the_full_export(books):
    sources = ["E1,payment,O1,10", "E2,payment,O2,10"], ["V1,E1,payment,O1,11"]
    provisional = [("amount_mismatch", "O1", "confirmed"), ("missing_voucher", "O2", "pending")]
    books.deliver(1, *sources)

    assert books.statuses(1, clock=lambda: noon(1)) == ["waiting"]
    assert books.found() == provisional
    assert books.statuses(1, clock=lambda: noon(2)) == ["waiting"]
    assert books.found() == provisional

    books.deliver(1, *sources)
    assert books.statuses(1, clock=lambda: noon(2)) == ["matched"]
    assert books.open("state") == ["confirmed"] * 2


@pytest.mark.parametrize("seed", range(3))
def test_internal_agrees_with_counting_by_hand_in_any_order_of_days(books, seed):
    dice, expected = random.Random(seed), []
    days = {on: ([], []) for on in (1, 2, 3)}
    for n in range(200):
        has_event, postings, amount = (
            dice.random() < 0.9,
            dice.choice([0, 1, 1, 1, 2]),
            dice.choice([10] * 5 + [9]),
        )
        if has_event:
            days[dice.randint(1, 3)][0].append((f"E{n}", "payment", f"O{n}", 10))
        for copy in range(postings):
            days[dice.randint(1, 3)][1].append((f"V{n}-{copy}", f"E{n}", "payment", f"O{n}", amount))
        faults = {
            "missing_voucher": has_event and not postings,
            "missing_event": postings and not has_event,
            "duplicate_voucher": postings > 1,
            "amount_mismatch": has_event and postings and amount != 10,
        }
        expected += [(category, f"O{n}", "confirmed") for category, is_so in faults.items() if is_so]
    for on, sources in days.items():
        books.deliver(on, *sources)
    for on in dice.sample(list(days), len(days)):
        books.run(on)

    assert books.found() == sorted(expected)
