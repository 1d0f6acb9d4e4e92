"""Whatever fails, and whoever logs it, no secret and no customer's data reaches the log."""

import json
import os
import socket
import subprocess
import sys
from importlib.resources import files

from tests.channels.fakes import FakeStripe
from tests.channels.fakes.server import Answer
from tests.desk.office import UNPAID
from tests.shop import SCOPE, day, pay

CARELESS = """
import logging, os, threading, warnings
from recon.store import logs
planted = os.environ["PLANTED"]
logging.basicConfig(level="DEBUG")
logs.configure()
for name in ("urllib3.connectionpool", "paramiko.transport", "botocore.auth", "apprise", "uvicorn.error"):
    logging.getLogger(name).setLevel("DEBUG") or logging.getLogger(name).info(planted)
    logging.getLogger(name).error(f"{planted} %s", planted, exc_info=ValueError(planted), stack_info=True)
warnings.warn(planted)
logging.getLogger("recon.web").error("failed: %s", planted, exc_info=ValueError(planted))
(thread := threading.Thread(target=int, args=[planted], name=planted)).start()
thread.join()
try:
    open(planted)
except OSError as error:
    raise KeyError(planted) from error
"""
FAULTY = """
import os
from recon.cli import main
from recon.pipeline import alone
alone.match = lambda *_: int(os.environ["PLANTED"])
main(["run", "--date", "2026-12-01", "--json"])
"""


def logged(*arguments, cwd=None, level="info", **variables):
    environment = os.environ | {"RECON_LOG": level} | variables
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert "SECRET" not in done.stderr
    return [json.loads(line) for line in done.stderr.splitlines() if not line.startswith("recon: ")]


def test_libraries_warnings_and_tracebacks_are_logged_without_their_words():
    *said, own, in_thread, crash = logged("-c", CARELESS, PLANTED="/user:SECRET@host/bill?token=SECRET")
    assert [line["logger"].partition(".")[0] for line in said] == [
        *("urllib3", "paramiko", "botocore", "apprise", "uvicorn", "py")
    ]
    assert (own["event"], own["errors"]) == ("failed: %s", [{"type": "ValueError", "at": []}])
    assert (in_thread["event"], in_thread["errors"][0]["type"]) == ("crash", "ValueError")
    assert crash["errors"] == [
        {"type": "KeyError", "at": ["<string>:17 <module>"]},
        {"type": "FileNotFoundError", "errno": 2, "at": ["<string>:15 <module>"]},
    ]


def test_actions_and_deliveries_are_logged_without_what_the_servers_say(office):
    office.enable(alerts={"apprise_env": "CHAT_URL"})
    paid = pay("TXN-SECRET", "ORDER-SECRET")
    office.reconcile([paid], [UNPAID | {"id": "ID-SECRET", "order_id": "ORDER-SECRET"}])
    office.endpoint.answer = office.pager.answer = lambda seen: Answer({"error": "card SECRET"}, 403)
    chat = office.pager.url.replace("http://", "json://user:SECRET@") + "/SECRET?-token=SECRET"
    lines = logged("-m", "recon", "work", "--json", cwd=office.shop.root, CHAT_URL=chat)
    [action] = [line for line in lines if line["event"] == "action"]
    assert (action["scope"], action["action"], action["outcome"]) == (SCOPE, "book_payment", "waiting")
    assert action["errors"][0]["type"] == "recon.model.errors.RefusedError"
    assert {(line["destination"], line["outcome"]) for line in lines if line["event"] == "delivery"} == {
        (destination, "failed") for destination in ("webhook", "apprise CHAT_URL", f"merchant {SCOPE}")
    }


def test_a_run_logs_each_days_stages_when_asked_to_and_never_a_reason(shop):
    shop.deliver(1, [pay("A"), pay("B")], [pay("A")])
    shop.deliver(2, [pay("C", amount="CELL-SECRET")], [])
    command = "-m", "recon", "run", "--from", str(day(1)), "--to", str(day(2))
    started, *stages, ended = logged(*command, cwd=shop.root)
    assert (started["event"], ended["event"], ended["run"]) == ("run started", "run ended", started["run"])
    assert [(line["stage"], line["date"], line["status"], line["rows"]) for line in stages] == [
        ("capture", "2026-12-01", "ready", 2),
        ("match", "2026-12-01", "ready", 2),
        ("capture", "2026-12-02", "incomplete", 0),
        ("match", "2026-12-02", "incomplete", 0),
        ("clear", "2026-12-01", "matched", 2),
    ]
    assert all(line["scope"] == SCOPE and line["seconds"] <= ended["seconds"] for line in stages)
    assert "CELL-SECRET" in shop.sql("select reason from days where status = 'incomplete'")[0][0]
    assert logged(*command, cwd=shop.root, level="") == []


def test_a_failing_query_and_api_leave_their_words_out_of_the_log(shop, postgres, serve):
    api = serve(FakeStripe())
    api.answer = lambda seen: Answer({"error": {"message": "no card BILL-SECRET"}}, 400)
    postgres.sql("CREATE TABLE payments AS SELECT 'ROW-SECRET' AS order_id, now() AS at")
    query = "SELECT order_id, order_id::int AS amount FROM payments WHERE at >= :start OR at < :end"
    local = postgres.settings | {"query": query, "watermark": "SELECT now()"}
    shop.configure(bill_source=api.source(), local_source=local, account="")
    lines = logged("-m", "recon", "run", "--date", str(day(1)), cwd=shop.root)
    [(reason,)] = shop.sql("select reason from days")
    assert ("BILL-SECRET" in reason, "ROW-SECRET" in reason, lines[1]["status"]) == (True, True, "incomplete")
    assert [text for text in (postgres.url, api.url, *api.environment.values()) if text in str(lines)] == []


def test_a_fault_of_recons_own_is_logged_by_its_place(shop):
    shop.deliver(1, [pay("A")], [])
    lines = logged("-c", FAULTY, cwd=shop.root, PLANTED="CELL-SECRET")
    stage, crash = (line for line in lines if line["level"] == "error")
    assert (stage["stage"], stage["date"], crash["event"]) == ("match", "2026-12-01", "crash")
    assert "recon/pipeline/stages.py" in crash["errors"][0]["at"][-2]


def test_the_server_logs_unasked_and_no_address_that_it_was_asked_for(shop):
    command = [sys.executable, "-m", "recon", "serve", "--port", "0"]
    environment = os.environ | {"RECON_LOG": ""}
    with subprocess.Popen(
        command, cwd=shop.root, env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            port = next(line for line in server.stderr if "http://" in line).rpartition(":")[2]
            for request in (b"GET /healthz?token=SECRET HTTP/1.0\r\n\r\n", b"SECRET\r\n\r\n"):
                with socket.create_connection(("127.0.0.1", int(port))) as client:
                    client.sendall(request)
                    client.recv(1)
        finally:
            server.terminate()
        log = server.stderr.read()
    assert "SECRET" not in log
    assert "uvicorn.error" in [json.loads(line).get("logger") for line in log.splitlines()]


def test_dagster_keeps_its_events_for_the_ui_and_out_of_the_log(shop):
    shop.deliver(1, [pay("A", amount="CELL-SECRET")], [])
    (shop.root / "dagster.yaml").write_bytes((files("recon_assets") / "dagster.yaml").read_bytes())
    command = "-m", "recon_assets.materialize", str(day(1))
    lines = logged(*command, cwd=shop.root, DAGSTER_HOME=str(shop.root))
    assert ("capture", "incomplete") in [(line.get("stage"), line.get("status")) for line in lines]
    assert any(b"CELL-SECRET" in path.read_bytes() for path in (shop.root / "history").rglob("*.db*"))


def test_a_process_that_dagster_starts_logs_as_recon_does_while_the_database_is_down(tmp_path):
    (tmp_path / "dagster.yaml").write_bytes((files("recon_assets") / "postgresql.yaml").read_bytes())
    command = [sys.executable, "-c", "import dagster; dagster.DagsterInstance.get()"]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"postgresql://u:SECRET@127.0.0.1:{deaf.getsockname()[1]}/d"
        variables = {"RECON_LOG": "info", "DAGSTER_HOME": str(tmp_path), "DAGSTER_DATABASE_URL": url}
        with subprocess.Popen(command, env=os.environ | variables, stderr=subprocess.PIPE) as process:
            first = process.stderr.readline()
            process.kill()
    assert "dagster_postgres" in json.loads(first)["at"]
