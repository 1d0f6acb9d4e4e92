import random
from collections import Counter

import pytest

from recon.model.errors import UsageError
from tests.books import Books


@pytest.fixture
def ledger(tmp_path):
    return Books(tmp_path, "general_ledger")


@pytest.fixture
def accounts(tmp_path):
    return Books(tmp_path, "continuity")


def test_subjects_that_are_off_by_opposite_amounts_are_two_differences(ledger):
    balances = ["a,2241,0,60", "b,2241,0,45", "c,1002,0,195", "d,1122,0,-7"]
    found = ledger.reconcile(["2241,100", "1002,200", "1122,-7"], balances)

    assert ledger.found(", channel_amount, local_amount, amount") == [
        ("ledger_mismatch", "1002", "confirmed", 20000, 19500, 500),
        ("ledger_mismatch", "2241", "confirmed", 10000, 10500, 500),
    ]
    assert (found.result.figures.matched, found.result.figures.open_amount) == (1, 1000)


def test_a_corrected_export_clears_its_difference_and_the_same_fault_brings_it_back(ledger):
    ledger.reconcile(["2241,100"], ["a,2241,0,90"])
    [(first,)] = ledger.sql("select difference_id from differences")
    ledger.reconcile(["2241,100"], ["a,2241,0,100"])
    assert ledger.sql("select difference_id, state from differences") == [(first, "cleared")]
    assert ledger.sql("select id, fields from changes") == [("a", "amount, closing")]

    ledger.reconcile(["2241,100"], ["a,2241,0,80"])
    assert ledger.sql("select difference_id, state, amount from differences") == [(first, "confirmed", 2000)]


def test_a_day_waits_for_each_source_by_its_name(ledger):
    ledger.deliver(1, ["2241,100"], [])
    ledger.file("balances").unlink()

    [found] = ledger.run(1)

    assert (found.status, found.reason) == (
        "waiting",
        "balances: no file matches inbox/balances/2026-12-01.csv",
    )


def test_a_balance_in_a_currency_that_no_scope_has_is_never_added_in(ledger):
    ledger.deliver(1, ["2241,100"], [])
    ledger.file("balances").write_text("account,subject,closing,currency\na,2241,60,CNY\nb,2241,40,USD\n")

    [found] = ledger.run(1)

    assert found.status == "incomplete"
    assert "line 3" in found.reason


def test_a_scope_cannot_change_its_matcher(ledger):
    ledger.reconcile(["2241,100"], ["a,2241,100,100"])

    with pytest.raises(UsageError, match="has days of the general_ledger matcher"):
        Books(ledger.root, "continuity").reconcile([], ["a,2241,100,100"], on=2)


@pytest.mark.parametrize("seed", range(3))
def test_the_general_ledger_agrees_with_adding_up_by_hand(ledger, seed):
    dice = random.Random(seed)
    balances = [(f"a{n}", f"s{dice.randrange(30)}", 0, dice.randint(-2, 2)) for n in range(60)]
    general = [(f"s{n}", dice.randint(-2, 2)) for n in range(35) if dice.random() < 0.8]
    gaps = Counter(dict(general))
    for _, subject, _, closing in balances:
        gaps[subject] -= closing

    ledger.reconcile(general, balances)

    assert ledger.open("subject_id, amount") == sorted((s, abs(gap) * 100) for s, gap in gaps.items() if gap)
    assert ledger.sql("select count(*) from outcomes") == [(len(general) + len(balances),)]


def test_a_balance_edited_by_hand_is_caught_at_its_row_though_the_day_adds_up(accounts):
    accounts.reconcile(["p1,a,1,10,110", "p2,a,2,5,165", "p3,a,3,-15,100"], ["a,1,100,100"])

    assert accounts.found(", local_id, channel_line, amount") == [
        ("balance_break", "a", "confirmed", "p2", 3, 5000)
    ]


def test_two_lost_postings_that_cancel_leave_a_gap(accounts):
    accounts.reconcile(["p1,a,1,10,110", "p4,a,4,5,115"], ["a,1,100,115"])

    assert accounts.found(", expected_state, actual_state") == [
        ("sequence_gap", "a", "confirmed", "sequence 2", "sequence 4")
    ]


def test_money_moved_between_closing_balances_breaks_both(accounts):
    accounts.reconcile(["p1,a,1,10,110"], ["a,1,100,103", "b,1,50,57"])

    assert accounts.open("category, subject_id, amount") == [
        ("balance_break", "a", 700),
        ("balance_break", "b", 700),
    ]


@pytest.mark.parametrize("order", [(1, 2), (2, 1)])
def test_todays_opening_is_yesterdays_closing_whichever_runs_first(accounts, order):
    accounts.deliver(1, ["p1,a,7,10,110"], ["a,1,100,110", "b,1,5,5"])
    accounts.deliver(2, ["p2,a,9,1,111"], ["a,1,110,111", "b,1,6,6"])
    for on in order:
        accounts.run(on)

    assert accounts.found() == [("opening_mismatch", "b", "confirmed"), ("sequence_gap", "a", "confirmed")]


@pytest.mark.parametrize(
    ("rules", "found"), [("", [("a", 10000), ("n", 900)]), ("sparse_balances = true", [])]
)
def test_an_account_cannot_come_or_go_with_money_in_it(tmp_path, rules, found):
    accounts = Books(tmp_path, "continuity", rules)
    accounts.reconcile([], ["a,1,100,100", "b,1,5,5", "closed,1,0,0"])
    accounts.reconcile([], ["b,1,5,5", "n,1,9,9", "opened,1,0,0"], on=2)

    assert accounts.open("subject_id, amount") == found


def test_two_edits_alike_are_two_differences(accounts):
    accounts.reconcile([(f"p{n}", "a", n, 1, n + 50 * (n % 2)) for n in range(1, 5)], ["a,1,0,4"])

    assert accounts.open("local_id") == ["p1", "p3"]


def test_a_repeated_account_does_not_make_up_its_subjects_total(ledger):
    ledger.reconcile(["1,100"], ["a,1,0,50"] * 2)

    assert ledger.open("actual_state") == ["the sum of 2 accounts, of which 1 repeated"]


def test_nothing_is_compared_across_a_day_that_is_missing(accounts):
    accounts.reconcile(["p1,a,1,10,110"], ["a,1,100,110"])
    accounts.reconcile(["p3,a,3,1,121"], ["a,1,120,121"], on=3)

    assert accounts.found() == []


@pytest.mark.parametrize("seed", range(3))
def test_continuity_finds_each_planted_fault_and_nothing_else(accounts, seed):
    dice, planted = random.Random(seed), []
    days = {on: ([], []) for on in (1, 2, 3)}
    for account in map(str, range(40)):
        balance = sequence = dice.randrange(1, 100)
        for on, (postings, balances) in days.items():
            fault = dice.choice([None, None, "edit", "shift", "loss", "closing", "opening"])
            fault = None if (fault, on) in (("opening", 1), ("closing", 1), ("closing", 2)) else fault
            opening = balance = balance + 3 * (fault == "opening")
            count = dice.randint(3, 6)
            struck = dice.randrange(1, count - 1) if fault == "loss" else dice.randrange(count)
            for turn in range(count):
                here, amount = fault if turn == struck else None, dice.randint(-9, 9)
                balance, sequence = balance + amount + 3 * (here == "shift"), sequence + 1
                if here != "loss":
                    postings.append(
                        (f"p{sequence}", account, sequence, amount, balance + 3 * (here == "edit"))
                    )
            balances.append((account, "s", opening, balance + 3 * (fault == "closing")))
            category = {"loss": "sequence_gap", "opening": "opening_mismatch"}.get(fault, "balance_break")
            planted += [(category, account, on)] * bool(fault)
    for on, (postings, balances) in days.items():
        accounts.deliver(on, dice.sample(postings, len(postings)), balances)
    for on in dice.sample(list(days), 3):
        accounts.run(on)

    assert accounts.open("category, subject_id, day(business_date)") == sorted(planted)
