"""Sub-merchants that go through the stages together."""

import csv
import random
from pathlib import Path

import pytest

from recon.capture import share
from recon.matchers.clearing.round import Round
from recon.model.errors import UsageError
from recon.pipeline import alone, reconcile, stages
from recon.store import lake
from recon.store.run import Run
from tests.matchers.test_properties import SEEDS, as_record, everything, open_shop, some_rules, some_world
from tests.shop import COLUMNS, day, pay

pytestmark = pytest.mark.usefixtures("lazy_views")

NAMES = ("east", "north", "south")


def enlist(shop, names=NAMES, **more):
    merchants = ", ".join(f'{{ merchant = "{n}", sub_account = "{n[0]}"{more.get(n, "")} }}' for n in names)
    return shop.configure(**shop.settings | {"merchant": f"merchants = [{merchants}]", "account": ""})


def deliver(shop, bill, local, on=1):
    for side, rows in (("bill", bill), ("local", local)):
        with shop.file(side, on).open("w", newline="") as file:
            writer = csv.DictWriter(file, [*COLUMNS, "sub_account"])
            writer.writeheader()
            writer.writerows(row | {"sub_account": mark} for mark, row in rows)


def sell_one_each(shop):
    deliver(enlist(shop), [(name[0], pay(name)) for name in NAMES], [])


@pytest.mark.parametrize("seed", SEEDS[::12])
def test_sub_merchants_with_the_same_ids_get_together_what_each_gets_alone(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    rules, common = some_rules(rng), some_world(rng, [1, 2])

    def on_day(on):
        worlds = {name: rng.sample(common, len(common) * 3 // 4) + some_world(rng, [1, 2]) for name in NAMES}
        rows = [(rng.choice([name, name[0]]), row) for name, own in worlds.items() for row in own]
        rng.shuffle(rows)
        return [
            [(mark, as_record(r)) for mark, r in rows if (r.side, r.day) == (s, on)]
            for s in ("bill", "local")
        ]

    deliveries = [(on, on_day(on)) for on in (1, 2, 1)]
    together, apart = (enlist(open_shop(tmp_path / name, rules, grace=1)) for name in ("together", "apart"))
    for shop in (together, apart):
        for on, sides in deliveries:
            deliver(shop, *sides, on)
            shop.run(on)
        monkeypatch.setattr(reconcile, "SCOPES_PER_COHORT", 1)
        monkeypatch.setattr(share, "ROWS_TOGETHER", 0)
    ended = "select merchant, difference_id, cleared_on from differences where state = 'cleared' order by all"
    assert everything(together) == everything(apart)
    assert together.sql(ended) == apart.sql(ended) != []


def test_a_sub_merchant_that_fails_stops_none_of_its_cohort(shop, monkeypatch):
    match = alone.match
    monkeypatch.setattr(alone, "match", lambda *given: 1 / ("north" not in given[-1].scope) and match(*given))
    sell_one_each(shop)
    with pytest.raises(ZeroDivisionError):
        shop.run()
    assert shop.sql("select merchant from days where status <> 'matched'") == [("north",)]


def test_only_the_scope_that_changed_meanwhile_is_cleared_again(shop, monkeypatch):
    clear, rounds = Round.clear, []

    def clear_while_one_is_matched_again(self):
        rounds.append([calendar.scope.merchant for calendar in self._calendars])
        if len(rounds) == 1:
            with Run.start(shop.workspace, "other") as other:
                stages.match(other, other.workspace.scopes["north/wechat/CNY"], day(1), again=True)
        return clear(self)

    monkeypatch.setattr(Round, "clear", clear_while_one_is_matched_again)
    sell_one_each(shop)
    assert set(shop.statuses()) == {"matched"}
    assert rounds == [list(NAMES), ["north"], ["_unclaimed"]]


def test_every_file_and_folder_is_synced_before_any_day_is_published(shop, monkeypatch):
    synced, unsynced, write, root = set(), [], Run._write_days, shop.root / "var/lake"

    def check_and_write(*given):
        unsynced.append({path for path in root.rglob("*") if path.stat().st_ino not in synced})
        write(*given)

    monkeypatch.setattr(lake, "fsync", lambda path: synced.add(Path.stat(path).st_ino))
    monkeypatch.setattr(Run, "_write_days", check_and_write)
    sell_one_each(shop)
    shop.run()
    assert unsynced == [set()] * 6


@pytest.mark.parametrize("heir", [(), ("novel",)])
def test_the_rows_of_a_merchant_that_is_deleted_from_the_list_never_count_twice(shop, heir):
    def holders():
        return [name for (name,) in shop.sql("select merchant from entries where order_id = 'O-north'")]

    sell_one_each(shop)
    shop.run()
    with pytest.raises(UsageError, match="north/wechat/CNY is no longer among `merchants`"):
        enlist(shop, ("east", "south", *heir)).run()
    assert holders() == ["north"]
    enlist(shop, (*NAMES, *heir), north=f", start = {day(9)}", novel=f", end = {day(8)}").run()
    assert holders() == list(heir or ["_unclaimed"])


def test_scopes_with_their_own_files_and_the_same_rules_are_cleared_as_one_by_their_own_dates(
    shop, monkeypatch
):
    clear, rounds, block = Round.clear, [], shop.configure(rules="amount_tolerance = 0").text
    monkeypatch.setattr(Round, "clear", lambda self: rounds.append(len(self._calendars)) or clear(self))
    late = block.replace("acme", "late").replace(f"start = {day(1)}", f"start = {day(2)}")
    lenient = block.replace("acme", "lenient").replace("tolerance = 0", "tolerance = 1")
    (shop.root / "recon.toml").write_text(block + late + lenient)
    shop.deliver(2, [pay("A"), pay("B")], [pay("A", amount="9.50")])
    shop.deliver(3, [], [])
    shop.run(2, 3)
    assert rounds == [2, 1]
    assert shop.open("merchant, category, state") == [
        ("acme", "amount_mismatch", "confirmed"),
        ("acme", "missing_local", "pending"),
        ("late", "amount_mismatch", "confirmed"),
        ("late", "missing_local", "confirmed"),
        ("lenient", "missing_local", "pending"),
    ]
