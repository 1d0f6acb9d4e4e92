"""Whatever fails, and whoever logs it, no secret and no customer's data reaches the log."""

import json
import os
import subprocess
import sys

from tests.channels.fakes.server import Answer
from tests.desk.office import UNPAID
from tests.shop import SCOPE, pay

CARELESS = """
import logging, os, threading, warnings
from recon.store import logs
planted = os.environ["PLANTED"]
logging.basicConfig(level="DEBUG")
logs.configure()
for name in ("urllib3.connectionpool", "paramiko.transport", "botocore.auth", "apprise", "uvicorn.error"):
    logging.getLogger(name).debug(planted)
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
CYCLE = """
from recon.store import logs
from recon.cli import main
logs.configure()
main(["work", "--json"])
"""


def logged(*arguments, cwd=None, level="info", **variables):
    environment = os.environ | {"RECON_LOG": level} | variables
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert "SECRET" not in done.stderr
    return [json.loads(line) for line in done.stderr.splitlines()]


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
    lines = logged("-c", CYCLE, cwd=office.shop.root, CHAT_URL=chat)
    [action] = [line for line in lines if line["event"] == "action"]
    assert (action["scope"], action["action"], action["outcome"]) == (SCOPE, "book_payment", "waiting")
    assert action["errors"][0]["type"] == "recon.model.errors.RefusedError"
    assert {(line["destination"], line["outcome"]) for line in lines if line["event"] == "delivery"} == {
        (destination, "failed") for destination in ("webhook", "apprise CHAT_URL", f"merchant {SCOPE}")
    }
