"""`recon up` and two of `recon worker`, on PostgreSQL and Redis, with the settings as they come."""

import os
import signal
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from sqlalchemy import select, update

from recon.store.control import Control
from recon.store.schema import leases, matchings, runs, snapshots
from tests.assets.service import events_in, eventually, matched_partitions, recon_up
from tests.servers import PASSWORD
from tests.shop import SCOPE, day, noon, pay

RECON = [sys.executable, "-m", "recon"]


def start_worker(stack, shop):
    log = stack.enter_context((shop.root / "workers.log").open("ab"))
    worker = subprocess.Popen(
        [*RECON, "worker"], cwd=shop.root, stdout=log, stderr=log, start_new_session=True
    )

    @stack.callback
    def kill():
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait()

    return worker


def test_a_killed_workers_day_is_finished_by_the_other_which_wakes_too_late_for_its_own(
    shop, postgres, redis_server, stack, monkeypatch
):
    monkeypatch.setenv("RECON_DATABASE_URL", postgres.url.replace("postgresql:", "postgres:"))
    monkeypatch.setenv("RECON_BROKER_URL", f"{redis_server}/0")
    monkeypatch.setenv("RECON_LOG", "")
    # A reading of the records waits for the lock that the test holds, and so stops in mid-day.
    postgres.sql("create table payments (id text, order_id text, amount numeric, at timestamptz)")
    query = "select * from payments where at >= :start and at < :end"
    source = postgres.settings | {"query": query, "watermark": "select now()"}
    shop.configure(bill="quiet_seconds = 0", local_source=source, rules=f"end = {day(2)}")
    for on in (1, 2):
        shop.write("bill", [pay(f"A{on}"), pay(f"B{on}")], on)
        postgres.insert(
            "payments", [[f"a{on}", f"O-A{on}", 10, noon(on)], [f"b{on}", f"O-B{on}", 7, noon(on)]]
        )
    gate = stack.enter_context(closing(postgres.connect()))
    gate.cursor().execute("begin; lock table payments")

    def read(query):
        with Control(shop.root / "var").engine.connect() as connection:
            return connection.execute(query).all()

    killed, frozen = start_worker(stack, shop), start_worker(stack, shop)
    with recon_up(RECON, shop.root, "--no-serve") as ask:
        waiting = "select count(*) from pg_locks where relation = 'payments'::regclass and not granted"
        eventually(lambda: postgres.sql(waiting) == [(2,)])
        # With the bills stored, neither is frozen in the middle of a change, which holds up all for a minute.
        eventually(lambda: len(read(select(snapshots.c.id))) == 2)
        held = dict(read(select(leases.c.name, leases.c.run_id).where(leases.c.name.startswith("day "))))
        os.killpg(frozen.pid, signal.SIGSTOP)
        os.killpg(killed.pid, signal.SIGKILL)
        gate.cursor().execute("rollback")

        # In place of two minutes of silence. The dead worker's day is left to Dagster.
        [sleeper] = eventually(lambda: len(alive := living(shop, held.values())) == 1 and alive)
        with Control(shop.root / "var").writer.begin() as connection:
            connection.execute(update(runs).filter_by(id=sleeper).values(heartbeat_at=noon(1)))
        [taken] = [on for on in (1, 2) if held[f"day {SCOPE} {day(on)}"] == sleeper]
        assert shop.statuses(taken) == ["matched"]
        os.killpg(frozen.pid, signal.SIGCONT)
        assert "LeaseLostError" in eventually(lambda: read(select(runs.c.error).filter_by(id=sleeper))[0][0])

        eventually(lambda: matched_partitions(ask) == 2)
    assert not {run_id for (run_id,) in read(select(matchings.c.run_id))} & set(held.values())
    assert shop.sql("select status, version, matched, confirmed from days") == [("matched", 1, 1, 1)] * 2
    assert shop.open("category, local_id") == [("amount_mismatch", "b1"), ("amount_mismatch", "b2")]
    assert "stage" in events_in(*shop.root.rglob("*.log"))
    files = [path for path in shop.root.rglob("*") if path.is_file()]
    assert [path for path in files if PASSWORD.encode() in path.read_bytes()] == []


def living(shop, run_ids):
    control = Control(shop.root / "var")
    with control.engine.connect() as connection:
        return [id_ for id_ in run_ids if control.backend.is_alive(connection, control.var / "scratch" / id_)]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({}, "set RECON_BROKER_URL"),
        ({"BROKER_URL": "amqp://:s3cret@127.0.0.1"}, "must be like redis://"),
        ({"BROKER_URL": "redis://127.0.0.1"}, "set RECON_DATABASE_URL"),
        (
            {"BROKER_URL": "redis://127.0.0.1", "DATABASE_URL": "postgresql://", "WORKERS": "0"},
            "number of workers",
        ),
    ],
)
def test_a_worker_that_could_not_work_says_what_to_set(shop, recon, monkeypatch, settings, advice):
    for name in ("BROKER_URL", "DATABASE_URL"):
        monkeypatch.delenv(f"RECON_{name}", raising=False)
    for name, value in settings.items():
        monkeypatch.setenv(f"RECON_{name}", value)
    code, _, message = recon("worker", "--workspace", shop.root)
    assert (code, advice in message, "s3cret" in message) == (2, True, False)
