import random

import pytest

from tests.books import Books


@pytest.fixture
def books(tmp_path):
    return Books(tmp_path, "payout", 'grace_days = 0\npayout = { window_days = 1, payers = "acquirer" }')


def batch(name, paid_out, paid=100):
    return [
        (f"ch_{name}", f"O{name}", "payment", paid, 3, f"po_{name}"),
        (f"re_{name}", f"O{name}", "refund", 20, 0, f"po_{name}"),
        ("", "", "fee", -2, "", f"po_{name}"),
        (f"po_{name}", "", "payout", -paid_out, "", f"po_{name}"),
    ]


def test_payouts_that_are_off_by_opposite_amounts_are_two_differences(books):
    bank = ["b1,75,ACQUIRER po_1", "b2,80,ACQUIRER po_2", "b3,70,ACQUIRER po_3"]
    books.reconcile(batch(1, 75) + batch(2, 80) + batch(3, 70), bank)

    assert books.found(", channel_amount, local_amount") == [
        ("payout_mismatch", "po_2", "confirmed", 7500, 8000),
        ("payout_mismatch", "po_3", "confirmed", 7500, 7000),
    ]
    assert books.sql("select matched from days") == [(1,)]


def test_a_deposit_that_names_its_payout_must_have_its_amount(books):
    books.reconcile(batch(1, 75), ["b1,74,ref po_1"])

    assert books.found(", actual_state, amount") == [
        ("payout_mismatch", "po_1", "confirmed", "its deposit", 100)
    ]


def test_a_deposit_is_missing_only_after_its_window_and_clears_when_it_comes(books):
    books.reconcile(batch(1, 75), [])
    assert books.found() == [("missing_deposit", "po_1", "pending")]
    books.pass_days(2)
    assert books.found() == [("missing_deposit", "po_1", "confirmed")]

    books.reconcile([], ["b1,75,Acquirer Ltd"], on=3)

    assert books.found() == []


def test_only_the_channels_credits_can_be_unexpected(books):
    books.reconcile([], ["b1,75,Acquirer Ltd", "b2,900,rent", "b3,-75,Acquirer Ltd"])

    assert books.found() == [("unexpected_deposit", "b1", "confirmed")]


@pytest.mark.parametrize(
    ("bank", "found"),
    [
        (["b1,50,po_1", "b2,25,PO-1"], []),
        (["b1,75,po_1", "b2,-75,return of po_1"], [("payout_mismatch", 7500)]),
        (["b1,75,po_1", "b2,75,po_1"], [("payout_mismatch", 7500)]),
        (["b1,75,po_10"], [("missing_deposit", 7500)]),
    ],
)
def test_all_the_lines_that_name_a_payout_add_up(books, bank, found):
    books.reconcile(batch(1, 75), bank)

    assert books.open("category, amount") == found


def test_a_short_number_in_another_line_is_no_reference(books):
    books.reconcile(["2026,,payout,-100,,2026"], ["2026,900,rent Dec 2026", "b2,100,acquirer"])

    assert books.found() == []


def test_a_payout_that_came_back_awaits_nothing_and_a_negative_one_a_debit(books):
    returned = [*batch(1, 75), ("po_1", "", "payout", 75, "", "po_1")]
    books.reconcile(returned + batch(2, -15, paid=10), [])
    assert books.open("category, subject_id") == [("missing_deposit", "po_2")]

    books.reconcile([], ["b1,-15,acquirer"], on=2)

    assert books.found() == []


def test_rows_whose_payout_never_comes_are_reported_after_two_weeks(books):
    books.reconcile(batch(1, 75)[:-1], [])
    books.pass_days(*range(2, 15))
    assert books.found() == []

    books.pass_days(15)

    assert books.found(", actual_state") == [("payout_mismatch", "po_1", "confirmed", "no payout")]


def test_trace_follows_an_order_through_its_payout_to_the_bank_line(books, recon):
    books.reconcile(batch(1, 75) + batch(2, 175, paid=200), [])
    books.reconcile([], ["b2,175,ACQUIRER", "b1,75,ACQUIRER"], on=2)

    rows = recon("--workspace", books.root, "trace", "O1", "--json")[1]["rows"]

    assert [(row["source"], row["kind"], row["line"], row["outcome"]) for row in rows] == [
        ("bill", "payment", 2, "examined"),
        ("bill", "refund", 3, "examined"),
        ("bill", "payout", 5, "matched"),
        ("bank", "credit", 3, "matched"),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_payouts_agree_with_a_naive_model_in_any_order_of_days(books, seed):
    dice, expected = random.Random(seed), []
    days = {on: ([], []) for on in range(1, 6)}
    for name in range(60):
        on, paid = dice.randint(2, 4), 100 + 10 * name
        *rows, payout = batch(name, amount := paid - 25 + dice.choice([0, 0, 0, 1]), paid)
        days[on][0].append(payout)
        for row in rows:
            days[dice.randint(1, on)][0].append(row)
        arrived, is_named = dice.choice([amount] * 3 + [amount + 2, None]), dice.random() < 0.5
        if arrived:
            days[on + dice.randint(0, 1)][1].append(
                (f"b{name}", arrived, f"acquirer po_{name}" if is_named else "acquirer")
            )
        is_found = arrived and (is_named or arrived == amount)
        mismatches = (amount != paid - 25) + bool(is_found and arrived != amount)
        expected += [("payout_mismatch", f"po_{name}", "confirmed")] * mismatches
        if not is_found:
            expected.append(("missing_deposit", f"po_{name}", "confirmed"))
        if arrived and not is_found:
            expected.append(("unexpected_deposit", f"b{name}", "confirmed"))
    for on, sources in days.items():
        books.deliver(on, *sources)
    for on in dice.sample(list(days), len(days)):
        books.run(on)

    assert books.found() == sorted(expected)
