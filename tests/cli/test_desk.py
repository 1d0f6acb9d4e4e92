"""The desk from the command line."""

import io
from functools import partial

import pytest

from recon.store.run import utc_now
from tests.desk.conftest import office  # noqa: F401
from tests.desk.office import PAID, UNPAID
from tests.shop import SCOPE, pay


@pytest.fixture
def run(office, recon):  # noqa: F811
    office.clock = utc_now
    office.configure("end = 2026-12-01")
    office.reconcile(
        [PAID, pay("B", "EVENT-05"), pay("C")],
        [UNPAID, pay(None, "EVENT-5", id="L"), pay("C", amount="9.99")],
    )
    return partial(office.cli, recon)


def ids(run, category):
    return run("", "tickets", "list", "--category", category, "--ids")[1].split()


def test_a_token_is_printed_once_and_decides_what_its_user_may_do(run):
    code, made, _ = run("", "users", "add", "Guest", "--role", "viewer", "--json")
    assert (code, list(made), run("", "users", "add", "guest", "--role", "admin")[0]) == (0, ["token"], 2)
    comment = "tickets", "comment", *ids(run, "local_unpaid"), "--text", "hello"
    for token, message in (
        (made["token"], "takes the role operator"),
        ("", "set RECON_TOKEN"),
        ("x", "nobody's"),
    ):
        code, _, err = run(token, *comment)
        assert (code, message in err) == (2, True)
    assert run("clerk", *comment)[0] == 0
    run("", "users", "remove", "guest")
    assert [user["name"] for user in run("", "users", "list", "--json")[1]] == ["chief", "clerk", "deputy"]


def test_a_morning_at_the_desk(run, office, monkeypatch):  # noqa: F811
    [unpaid], [billed], [short] = (ids(run, c) for c in ("local_unpaid", "missing_local", "amount_mismatch"))
    assert "acme CNY: hold all" in run("", "holds")[1]
    [partner] = run("", "tickets", "suggest", billed[:8].lower(), "--json")[1]
    run("clerk", "tickets", "pair", billed, partner["name"], "--why", "typed by hand")
    run("clerk", "tickets", "write-off", short, "--why", "a fen")
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{unpaid}\n"))
    assert "book_payment approved" in run("chief", "tickets", "approve", "-", "--why", "the bill has it")[1]

    assert run("", "work", "--json")[1]["actions"] == {"done": 1}
    assert [(t["state"], t["action"]["state"]) for t in run("", "tickets", "list", "--json")[1]] == [
        ("processing", "done")
    ]
    assert (run("", "holds", "--json")[1][0]["amount"], office.shop.open()) == (0, ["local_unpaid"])
    page = run("", "tickets", "show", unpaid)[1]
    assert all(
        text in page for text in ("inbox/bill/2026-12-01.csv, line 2", "awaits proof", "the bill has it")
    )
    assert run("", "audit", "verify", "--json")[:1] == (0,)
    assert run("", "audit", "verify", "--head", "f" * 64)[0] == 1


def test_a_hold_is_released_by_two_people(run):
    release = run("clerk", "holds", "release", "acme", "--hours", 1, "--why", "known", "--json")[1]
    assert f"recon holds approve {release['id']}" in run("", "holds")[1]
    run("chief", "holds", "approve", release["id"], "--why", "agreed")
    assert "hold nothing" in run("", "holds", "--merchant", "acme")[1]


def test_a_file_of_open_items_that_cannot_be_read_imports_nothing(run, tmp_path):
    (path := tmp_path / "open.csv").write_text("order_id,amount\nO-1,10\nO-2,ten\n")
    code, _, err = run("chief", "tickets", "import", path, "--scope", SCOPE, "--side", "bill", "--why", "old")
    assert (code, "open.csv, line 3" in err, len(ids(run, "missing_local"))) == (2, True, 1)


def test_a_comment_stays_text(run):
    [ticket] = ids(run, "local_unpaid")
    run("clerk", "tickets", "comment", ticket, "--text", "[red]\x1b[2J'; drop table tickets")
    assert "[red]\\x1b[2J'; drop table tickets" in run("", "tickets", "show", ticket)[1]
