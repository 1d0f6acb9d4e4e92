"""Each check, quiet and then firing. The clock starts at noon of day 2, and bills are due at 14:00."""

import socket
import subprocess
import sys
from datetime import timedelta

import pytest

from recon.desk.desk import Desk
from recon.pipeline import health, stages
from recon.pipeline.work import work
from recon.store import beats
from recon.store.run import Run
from tests.channels.fakes import FakeStripe, Scripted
from tests.channels.fakes.server import Answer
from tests.operations.test_outbox import refuse
from tests.shop import SCOPE, day, noon, pay

NO_DAEMON = {"health": {"daemon": False}}


def problems(office, **later):
    office.now += timedelta(**later)
    checks = health.visit(office.shop.workspace, office.clock)
    return {check.name: check.problem for check in checks if check.problem}


def match(office, *numbers):
    for number in numbers:
        office.shop.deliver(number, [pay(f"T{number}")], [pay(f"T{number}")])
    office.shop.run(*numbers, clock=office.clock)


def test_a_bill_is_late_from_its_deadline_until_its_day_is_matched(office):
    assert "late_bill" not in problems(office, minutes=119)
    assert problems(office, minutes=2)["late_bill"] == f"1 day not matched by the deadline: {SCOPE} {day(1)}"
    match(office, 1)
    assert "late_bill" not in problems(office)


def test_a_live_day_that_runs_have_passed_over_is_skipped_even_before_its_deadline(office):
    office.now += timedelta(days=3)
    office.configure(f'deadline = "9d"\nlive_from = {day(2)}')
    match(office, 2, 4)
    assert "skipped_day" not in problems(office, minutes=29)
    found = problems(office, minutes=2)
    assert (found["skipped_day"].partition(": ")[2], "late_bill" in found) == (f"{SCOPE} {day(3)}", False)
    match(office, 3)
    assert "skipped_day" not in problems(office)


@pytest.mark.parametrize("done", [[stages.capture], [stages.capture, stages.match]])
def test_a_day_that_its_run_left_between_stages_is_stuck(office, done):
    office.shop.deliver(1, [pay("A")], [pay("A")])
    with Run.start(office.shop.workspace, "test", office.clock) as run:
        for stage in done:
            stage(run, run.workspace.scopes[SCOPE], day(1))
    assert "stuck_stage" not in problems(office, minutes=29)
    assert f"{SCOPE} {day(1)}" in problems(office, minutes=2)["stuck_stage"]
    office.configure(start=day(2))
    assert "stuck_stage" not in problems(office)
    office.configure(start=day(1))
    office.shop.run(1)
    assert "stuck_stage" not in problems(office)


def test_a_run_that_hangs_with_a_beating_heart_is_stuck(office):
    def after(**later):
        office.now += timedelta(**later)
        office.desk.run._note(heartbeat_at=office.now)
        return problems(office)

    with office.desk.run.lease(f"clear {SCOPE}"):
        assert "stuck_run" not in after(minutes=359)
        assert f"{office.desk.run.id} has clear {SCOPE}" in after(minutes=2)["stuck_run"]
    assert "stuck_run" not in problems(office)


def test_a_reading_whose_next_page_does_not_come_is_stuck(office, serve):
    api = serve(FakeStripe(page_rows=1))
    for order in "ABC":
        api.charge(order, 1000, noon(1), "cny")
    settings = {"bill_source": api.source() | {"requests_per_second": 1e6}, "account": ""}
    office.configure(**settings)
    office.shop.write("local", [])
    api.misbehave(500, at=2, times=4)
    assert office.shop.statuses(1, clock=office.clock) == ["waiting"]
    assert "stuck_checkpoint" not in problems(office, minutes=29)
    assert f"{SCOPE} {day(1)}" in problems(office, minutes=2)["stuck_checkpoint"]
    office.configure(**settings, start=day(2))
    assert "stuck_checkpoint" not in problems(office)
    office.configure(**settings)
    assert office.shop.statuses(1, clock=office.clock) == ["matched"]
    assert "stuck_checkpoint" not in problems(office, hours=1)


def test_a_daemon_that_never_started_or_has_stopped_is_missed_unless_there_is_to_be_none(office):
    assert "never been heard from" in problems(office)["daemon_heartbeat"]
    beats.beat(office.desk.control, "daemon", office.now)
    assert "daemon_heartbeat" not in problems(office, minutes=9)
    assert "silent since 2026-12-02 04:00:00 UTC" in problems(office, minutes=2)["daemon_heartbeat"]
    office.configure(alerts=NO_DAEMON)
    assert "daemon_heartbeat" not in problems(office)


def test_only_a_whole_cycle_is_the_desks_heartbeat(office, monkeypatch):
    assert "never been heard from" in problems(office)["desk_heartbeat"]
    office.work()
    monkeypatch.delattr("recon.desk.outbox.deliver")
    with pytest.raises(AttributeError):
        office.work(minutes=9)
    assert "desk_heartbeat" not in problems(office)
    assert "silent since" in problems(office, minutes=2)["desk_heartbeat"]


def test_a_daily_report_is_missing_until_it_is_composed_and_the_latest_is_delivered(office):
    assert "daily_report" not in problems(office, minutes=149)
    assert "no daily report for 2026-12-02" in problems(office, minutes=2)["daily_report"]
    office.work()
    assert "daily_report" not in problems(office, hours=23)
    assert "no daily report for 2026-12-03" in problems(office, days=1)["daily_report"]
    refuse(office.pager, "daily_report", 422)
    office.work(hours=1)
    assert "daily_report" not in problems(office)
    undelivered = "the daily report has not been delivered to webhook"
    assert problems(office, minutes=31)["daily_report"] == undelivered
    office.work()
    assert problems(office)["daily_report"] == undelivered
    for _ in range(3):
        office.work(minutes=5)
    office.pager.answer = lambda seen: Answer({}, 422 if seen.headers["webhook-id"] == refused else 200)
    refused = office.pager.requests[-1].headers["webhook-id"]
    office.work(days=1)
    assert "daily_report" not in problems(office)


def test_a_store_that_is_absent_or_unreadable_is_unhealthy_in_one_line(shop, recon):
    code, [row], _ = recon("--workspace", shop.root, "health", "--json")
    assert (code, row["check"], (shop.root / "var").exists()) == (1, "database", False)
    shop.run(1)
    (shop.root / "var" / "control.sqlite").write_bytes(b"no database" * 1000)
    code, [row], err = recon("--workspace", shop.root, "health", "--json")
    assert (code, row["check"], "not a database" in row["detail"], err) == (1, "database", True, "")
    assert "\n" not in row["detail"]


def test_a_database_that_does_not_answer_is_unhealthy_and_its_password_unsaid(shop, recon, monkeypatch):
    shop.run(1)
    (shop.root / "var" / "store").write_text("PostgreSQL 0")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RECON_DATABASE_URL", f"postgresql://u:SECRET@127.0.0.1:{deaf.getsockname()[1]}/d")
        code, out, err = recon("--workspace", shop.root, "health")
    assert (code, "Connection refused" in out, "SECRET" in out, err) == (1, True, False, "")


def test_a_monitor_needs_no_dagster_and_leaves_no_trace(shop):
    def stored():
        files = (path for path in shop.root.rglob("*") if path.is_file() and path.suffix != ".sqlite-shm")
        return {path: content for path in files if (content := path.read_bytes())}

    shop.configure(rules=f"end = {day(1)}").reconcile([pay("A")], [pay("A")])
    with Run.start(shop.workspace, "test") as run:
        work(Desk(run))
        beats.beat(run.control, "daemon", run.clock())
    before = stored()
    script = "import sys; sys.modules['dagster'] = None; from recon.cli import main; sys.exit(main())"
    done = subprocess.run([sys.executable, "-c", script, "health"], cwd=shop.root, capture_output=True)
    assert (done.returncode, done.stdout.count(b" ok"), done.stderr, stored()) == (0, 9, b"", before)


def test_the_switch_is_pinged_by_the_desk_and_the_monitor_only_while_all_is_well(office, serve, monkeypatch):
    switch = serve(Scripted({}))
    monkeypatch.setenv("PING_URL", f"{switch.url}/SECRET?status=up")
    office.configure(alerts={"health": {"daemon": False, "ping_env": "PING_URL"}})
    assert (office.work().problems, problems(office)) == ([], {})
    assert [seen.target for seen in switch.requests] == ["/SECRET?status=up"] * 2
    office.work(hours=3)
    assert (list(problems(office)), len(switch.requests)) == (["late_bill"], 2)

    match(office, 1)
    switch.answers = [Answer({"error": "no /SECRET here"}, 404)]
    refusal = "The address in PING_URL refused the request (HTTP 404)"
    assert (office.work().problems, problems(office)) == (
        [f"the dead man's switch: {refusal}"],
        {"ping": refusal},
    )
    monkeypatch.setenv("PING_URL", "http://127.0.0.1:SECRET")
    assert problems(office) == {"ping": "PING_URL must hold an https:// address with no password in it"}
