"""The desk says what it did, what it did not do, and what comes next."""

import sys

import pytest

from recon.desk import audit
from tests.desk.office import CLOSED, PAID, UNPAID
from tests.shop import pay


@pytest.fixture
def run(office, recon):
    return lambda *arguments: office.cli(recon, "chief", *arguments)


def test_doctor_names_each_unset_variable_of_the_desk(office, run):
    channel = {"api": "stripe", "key_env": "NO_KEY"}
    alerts = {"webhook": {"url": office.pager.url, "secret_env": "NO_HOOK"}, "apprise_env": "NO_MAIL"}
    office.configure(actions={"secret_env": "NO_SECRET", "channel": channel}, alerts=alerts)
    code, findings, _ = run("doctor", "--json")
    assert (code, [f["subject"] for f in findings if f["result"] == "problem"]) == (
        3,
        ["alerts.webhook.secret_env", "alerts.apprise_env", "actions.secret_env", "actions.channel.key_env"],
    )


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ('sla = { mony = "1h" }', "sla.mony: must be money, default or a category; did you mean money?"),
        ('actions = { url = "https://shop.test", secret_env = "S", settle_seconds = 0 }', "greater than 0"),
    ],
)
def test_a_wrong_desk_setting_is_refused_in_one_line(shop, recon, rules, message):
    code, _, err = recon("--workspace", shop.configure(rules=rules).root, "status")
    assert (code, message in err, err.count("\n")) == (2, True, 1)


@pytest.mark.parametrize("width", [80, 100, 120])
def test_tickets_stay_tables_in_a_narrow_terminal(office, run, monkeypatch, width):
    paid = pay("4200001234202612011234567890", "ORDER-2026-12-01-000123", "12345.00")
    office.deliver([paid, pay("T2", paid["order_id"])], [paid | {"amount": "1.00"}])
    action = office.sign_twice(office.tickets()[0])
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("TTY_COMPATIBLE", "0")
    for arguments, tables in ((["list"], 1), (["show", action.ticket_id], 2)):
        out = run("tickets", *arguments)[1]
        assert (sum("───" in line for line in out.splitlines()), "…" in out) == (tables, False)
        assert max(map(len, out.splitlines())) <= width


def test_work_says_why_nothing_happens(office, run):
    office.reconcile([PAID, pay("B")], [CLOSED])
    for ticket in office.tickets():
        office.sign_twice(ticket)
    office.endpoint.records.append(pay("B"))
    office.work()
    run("pause", "--why", "a look")
    out = run("work")[1]
    for said in ("recon resume", "refund is waiting: a refund needs the channel", "is void: it has been"):
        assert said in out


def test_a_stuck_ticket_names_the_ways_on(office, run):
    office.enable()
    office.reconcile([PAID], [UNPAID])
    office.endpoint.misbehave(500, times=3)
    for _ in range(4):
        office.work(seconds=331)
    assert f"retry {office.action.id} --why …, or reject" in run("tickets", "show", office.ticket.id)[1]
    assert "three more tries" in run("tickets", "retry", office.ticket.id, "--why", "mended")[1]


def test_confirmations_say_what_was_done(office, run):
    office.deliver([PAID], [PAID | {"amount": "9.50"}])
    for command, *rest, said in (
        ("assign", "--to", "clerk", "assigned to clerk"),
        ("comment", "--text", "seen", "comment added"),
        ("write-off", "--why", "small", "0.50 CNY written off"),
    ):
        assert said in run("tickets", command, office.ticket.id, *rest)[1]


def test_a_flood_shows_its_money_and_the_next_step(office, run):
    office.configure("flood_rows = 2")
    office.deliver([pay(name, amount="9.05") for name in "ABC"], [])
    out = run("tickets", "show", office.ticket.id)[1]
    for said in ("rows of acme/wechat/CNY", "9.05 CNY, on one side", "27.15 CNY", "recon tickets split"):
        assert said in out


def test_tickets_are_listed_by_a_glob_of_scopes(office, run):
    office.deliver([PAID], [])
    assert run("tickets", "list", "--scope", "acme/*", "--ids")[1].split() == [office.ticket.id]


def test_the_start_of_a_head_is_no_sign_of_tampering(office, run):
    head = audit.verify(office.desk.control).head
    codes = [run("audit", "verify", "--head", given)[0] for given in (head[:8], head[:7], "", "f" * 12)]
    assert codes == [0, 2, 2, 1]
