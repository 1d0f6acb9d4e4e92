"""A lost connection, a frozen worker or a full disk fails one run, and the next recovers."""

import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

from recon.matchers.clearing.round import Round
from recon.model.errors import LeaseLostError
from recon.store import run as runs
from recon.store import view_builder, views
from recon.store.backend import StoreError
from recon.store.control import Control
from recon.store.run import Run, utc_now
from tests.assets.service import eventually
from tests.shop import SCOPE, day, pay

A, B = pay("A"), pay("B")

FREEZES_AS_IT_PUBLISHES = """
import os, signal, sys
from recon.cli import main
from recon.store import postgres, run
write = run.Run._write_days
def freeze_and_write(self, connection, days):
    if days[0].status == "matched":
        connection.exec_driver_sql(postgres._turn("writers", 0.2))
        os.kill(os.getpid(), signal.SIGSTOP)
    write(self, connection, days)
run.Run._write_days = freeze_and_write
sys.exit(main(sys.argv[1:]))
"""

# Each run may write longer files than the one before, until one has room enough.
RUNS_OUT_OF_ROOM = """
import contextlib, io, json, resource, sys
from recon.cli import main
for limit in (20_000, 100_000, 300_000, 1_000_000, resource.RLIM_INFINITY):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as said:
        code = main(sys.argv[1:])
    print(code, said.getvalue().strip())
"""


def hang_up(database):
    database.sql(
        "select pg_terminate_backend(pid, 5000) from pg_stat_activity where application_name = 'recon'"
    )


def later():
    return utc_now() + timedelta(minutes=3)


def test_a_worker_that_freezes_as_it_publishes_holds_nobody_up_and_publishes_nothing(on_postgres, shop):
    shop.deliver(1, [A], [])
    arguments = ["run", "--date", str(day(1)), "--workspace", shop.root]
    command = [sys.executable, "-c", FREEZES_AS_IT_PUBLISHES, *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as frozen:
        try:
            assert os.WIFSTOPPED(os.waitpid(frozen.pid, os.WUNTRACED)[1])
            shop.deliver(1, [A], [A])
            [finished] = shop.run(clock=later)
            assert len(list((shop.root / "var/scratch").iterdir())) == 1
        finally:
            frozen.send_signal(signal.SIGCONT)
        assert (frozen.stderr.read().count("\n"), frozen.wait()) == (1, 4)
    assert (finished.result.figures.matched, Control(shop.root / "var").days()) == (1, [finished])


def test_a_run_that_loses_its_connection_loses_its_lease_at_once_but_not_its_files(on_postgres, shop):
    with Run.start(shop.workspace, "cut off") as first, first.lease("work") as lease:
        hang_up(on_postgres)
        with Run.start(shop.workspace, "other") as other, other.lease_if_free("work") as taken:
            assert (taken.fence, first.scratch.exists()) == (2, True)
        with pytest.raises(LeaseLostError):
            first.change_day(lease, first.control.day(SCOPE, day(1)), lambda now: now)


def test_a_run_that_outlives_an_outage_is_alive_again_and_gives_back_its_lease(
    on_postgres, shop, monkeypatch
):
    monkeypatch.setattr(runs, "HEARTBEAT", timedelta(seconds=0.05))
    monkeypatch.setattr(runs, "MISSED_HEARTBEATS", 10_000)
    with Run.start(shop.workspace, "server") as server, monkeypatch.context() as outage:

        def refuse():
            raise StoreError("no connection")

        with server.lease("work"):
            hang_up(on_postgres)
            outage.setattr(server._writer, "begin", refuse)
        outage.undo()
        with Run.start(shop.workspace, "other") as other:
            eventually(lambda: not on_postgres.sql("select 1 from recon.leases where run_id is not null"))
            with other.control.engine.connect() as connection:
                assert other._is_alive(connection, server.id)


def test_a_database_that_goes_away_fails_the_run_in_one_line(
    on_postgres, postgres_server, shop, recon, monkeypatch, stack
):
    def admit(is_open):
        postgres_server.sql(f"alter database {on_postgres.name} allow_connections {is_open}")

    def clear_as_it_goes(self, clear=Round.clear):
        monkeypatch.setattr(Round, "clear", clear)
        admit(False)
        hang_up(postgres_server)
        return clear(self)

    stack.callback(admit, True)
    monkeypatch.setattr(Round, "clear", clear_as_it_goes)
    shop.deliver(1, [A, B], [A, B])
    code, _, message = recon("--workspace", shop.root, "run", "--date", day(1))
    assert (code, message.count("\n"), "RECON_DATABASE_URL" in message) == (4, 1, True)
    admit(True)
    assert shop.statuses() == ["matched"]


def test_views_are_built_by_one_at_a_time_and_not_by_one_that_lost_its_lock(on_postgres, shop, monkeypatch):
    control, build = Control(shop.root / "var"), view_builder.build
    with ThreadPoolExecutor() as pool, monkeypatch.context() as patch:
        patch.setattr(view_builder, "build", lambda *given: build(*given) or hang_up(on_postgres))
        with control.backend.alone(control.var, "views"):
            waiter = pool.submit(views.refresh, control)
            eventually(lambda: on_postgres.sql("select 1 from pg_locks where not granted"))
        assert isinstance(waiter.exception(), StoreError)
    assert not (control.var / views.DATABASE).exists()


def test_a_full_disk_fails_the_run_in_one_line_and_the_next_recovers(on_postgres, shop):
    rows = [pay(os.urandom(8).hex()) for _ in range(1000)]
    shop.deliver(1, rows, [])
    arguments = ["run", "--date", str(day(1)), "--workspace", shop.root]
    said = subprocess.check_output([sys.executable, "-c", RUNS_OUT_OF_ROOM, *arguments], text=True)
    *failed, last = said.splitlines()
    assert [line for line in failed if not (line.startswith("4 recon: ") and "too large" in line)] == []
    assert (last, shop.sql("select status, version, pending from days")) == ("0 ", [("matched", 1, 1000)])


def test_a_full_disk_is_never_blamed_on_a_statement(recon, monkeypatch):
    def fail(*_, **__):
        raise pl.exceptions.ComputeError(f"parquet: underlying IO error: {os.strerror(errno.ENOSPC)}")

    monkeypatch.setattr(pl.DataFrame, "write_parquet", fail)
    code, _, message = recon("inspect", Path(__file__).parents[1] / "formats/golden/mt940/two_pages.sta")
    assert (code, "make room" in message) == (4, True)
