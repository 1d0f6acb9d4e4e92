"""Crashes and races leave the same results as a quiet run."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from sqlalchemy import text

from recon.matchers.clearing.round import Round
from recon.model.errors import LeaseLostError
from recon.pipeline import stages
from recon.store.control import Control
from recon.store.run import Run, utc_now
from tests.shop import SCOPE, day, pay

pytestmark = pytest.mark.usefixtures("store")

A, B = pay("A"), pay("B")

KILLED_AT = """
import os, sys
from recon.cli import main
from recon.store import run, views
owner, name, after = {"run": run.Run, "views": views}[sys.argv[1]], sys.argv[2], sys.argv[3] == "after"
step = getattr(owner, name)
def step_and_die(*arguments):
    if after:
        step(*arguments)
    os.kill(os.getpid(), 9)
setattr(owner, name, step_and_die)
main(sys.argv[4:])
"""


def rows(shop, query):
    with Control(shop.root / "var").engine.connect() as connection:
        return connection.execute(text(query)).all()


@pytest.mark.parametrize(
    "point",
    [
        "run add_snapshot before",
        "run change_days after",
        "run swap_days before",
        "run swap_days after",
        "views refresh before",
    ],
)
def test_the_next_run_finishes_what_a_killed_one_left(shop, point):
    shop.reconcile([], [A], on=1)
    shop.deliver(2, [A, B], [])
    arguments = [*point.split(), "run", "--date", str(day(2)), "--workspace", shop.root]
    assert subprocess.run([sys.executable, "-c", KILLED_AT, *arguments]).returncode == -signal.SIGKILL

    shop.run(2)
    with Run.start(shop.workspace, "past all doubt", lambda: utc_now() + timedelta(minutes=3)):
        pass
    assert shop.sql("select channel_txn_id, state from differences order by 1") == [
        ("A", "cleared"),
        ("B", "pending"),
    ]
    assert list((shop.root / "var/scratch").iterdir()) == []


def test_any_run_finishes_dirty_days(shop):
    shop.deliver(1, [A], [A])
    with Run.start(shop.workspace, "test") as run:
        stages.capture(run, run.workspace.scopes[SCOPE], day(1))
        assert stages.match(run, run.workspace.scopes[SCOPE], day(1)).status == "ready"
    shop.run(9)
    assert shop.sql("select status from days order by business_date") == [("matched",), ("waiting",)]


def test_a_day_that_cannot_be_cleared_stops_neither_other_scopes_nor_its_own_correction(shop, monkeypatch):
    clear = Round.clear

    def clear_unless_first_version(self):
        [calendar] = self._calendars
        if calendar.scope.key == SCOPE and calendar.days[day(1)].version == 1:
            raise MemoryError
        return clear(self)

    monkeypatch.setattr(Round, "clear", clear_unless_first_version)
    with pytest.raises(MemoryError):
        shop.configure(currency='["CNY", "USD"]').reconcile([A], [])
    assert shop.sql("select status from days order by currency") == [("ready",), ("matched",)]
    assert shop.reconcile([A], [A]).status == "matched"


def test_racing_processes_on_a_new_workspace_match_each_day_once(shop, store, request, monkeypatch):
    if store == "postgres":  # One without tables, which they race to make.
        monkeypatch.setenv("RECON_DATABASE_URL", request.getfixturevalue("postgres").url)
    for on in range(1, 5):
        shop.deliver(on, [pay(f"T{on}")], [pay(f"T{on + 1}")])
    command = [
        sys.executable,
        "-m",
        "recon",
        "run",
        "--from",
        str(day(1)),
        "--to",
        str(day(4)),
        "--workspace",
        shop.root,
    ]
    racers = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [racer.wait() for racer in racers] == [1, 1, 1]
    assert shop.open("channel_txn_id") == ["T1", "T5"]
    assert rows(shop, "select count(*) from matchings") == [(4,)]


def test_a_held_lease_is_waited_for(shop):
    def take():
        with Run.start(shop.workspace, "second") as run, run.lease("work") as lease:
            return lease.fence

    with ThreadPoolExecutor() as pool, Run.start(shop.workspace, "first") as run:
        with run.lease("work"):
            waiter = pool.submit(take)
            with pytest.raises(TimeoutError):
                waiter.result(timeout=0.5)
        assert waiter.result() == 2


def test_a_run_that_went_silent_loses_its_lease_and_cannot_publish(shop):
    with Run.start(shop.workspace, "sleeper") as sleeper, sleeper.lease("work") as lease:
        with (
            Run.start(shop.workspace, "later", lambda: utc_now() + timedelta(hours=1)) as later,
            later.lease("work"),
        ):
            pass
        with pytest.raises(LeaseLostError):
            sleeper.change_day(lease, sleeper.control.day(SCOPE, day(1)), lambda now: now)
    assert rows(shop, "select count(*) from days") == [(0,)]


def test_clearing_starts_over_if_the_scope_changed_meanwhile(shop, monkeypatch):
    clear, rounds = Round.clear, []

    def clear_while_the_day_is_reissued(self):
        rounds.append(self)
        if len(rounds) == 1:
            shop.deliver(1, [A], [A])
            with Run.start(shop.workspace, "other") as other:
                stages.capture(other, other.workspace.scopes[SCOPE], day(1))
                stages.match(other, other.workspace.scopes[SCOPE], day(1))
        return clear(self)

    monkeypatch.setattr(Round, "clear", clear_while_the_day_is_reissued)
    result = shop.reconcile([A], [])
    assert (len(rounds), result.version, result.result.figures.matched) == (2, 2, 1)


def test_an_unchanged_day_is_skipped_and_a_matching_records_who_and_from_what(shop):
    shop.reconcile([A], [A])
    files = set((shop.root / "var/lake").rglob("*"))
    shop.run()
    assert set((shop.root / "var/lake").rglob("*")) == files
    shop.run(rematch=True)
    shop.configure(rules="grace_days = 3").run()
    stored = rows(shop, "select started_by, record from matchings join runs on run_id = runs.id")
    log = [(who, *map(json.loads(record)["matching"].get, ("rules", "inputs"))) for who, record in stored]
    assert [len(set(column)) for column in zip(*log, strict=True)] == [1, 2, 1]
    assert len(log) == 3
