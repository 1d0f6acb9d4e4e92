from itertools import product

from recon.store import differences
from tests.assets.service import eventually
from tests.desk.office import PAID, UNPAID
from tests.shop import SCOPE, pay


def everything(api, path, **asked):
    items, cursor = [], None
    while True:
        page = api.get(path, params={"limit": 2} | asked | ({"cursor": cursor} if cursor else {})).json()
        assert len(page["items"]) <= 2, page
        items += page["items"]
        if not (cursor := page["next"]):
            return items


def test_pages_add_up_to_what_the_views_have(store, site, monkeypatch):
    monkeypatch.setattr(differences, "DAYS_PER_PAGE", 1)
    office, api = site.office, site.api("clerk")
    office.reconcile(
        [pay(f"B{n}", amount=f"{n % 2 + 1}.00") for n in range(3)], [pay("LATE"), pay("L")], on=1
    )
    office.reconcile([pay("LATE")], [], on=2)
    office.reconcile([pay("C")], [], on=3)
    office.work()

    def column(query):
        return [value for (value,) in office.shop.sql(query)]

    def listed(path, name, **asked):
        return [item[name] for item in everything(api, path, **asked)]

    assert (
        listed("/days", "confirmed")
        == column("select confirmed from days order by business_date desc")
        == [1, 0, 4]
    )
    for asked, where in (
        ({}, "state <> 'cleared'"),
        ({"state": "cleared"}, "state = 'cleared'"),
        ({"category": "missing_channel", "state": "confirmed"}, "local_id = 'L-L'"),
        ({"from": "2026-12-02", "scope": "acme"}, "order_id = 'O-C'"),
    ):
        expected = column(
            f"select difference_id from differences where {where} order by business_date desc, 1"
        )
        assert listed("/differences", "difference_id", **asked) == expected != []
    orders = {
        "due": "due_at, business_date, 1",
        "amount": "amount desc, 1 desc",
        "oldest": "business_date, 1",
    }
    for sort, order in orders.items():
        expected = column(f"select ticket_id from tickets where state <> 'closed' order by {order}")
        assert listed("/tickets", "ticket_id", sort=sort) == expected
    assert [listed("/tickets", "order_id", q=text, state="all") for text in ("B1", "O-LATE")] == [
        ["O-B1"],
        ["O-LATE"],
    ]
    assert listed("/actions", "action_id") == column("select action_id from actions order by 1")
    assert len(set(listed("/runs", "run_id"))) > 2
    assert listed("/holds", "holds_all") == [True]


def test_two_tokens_sign_an_action_and_a_run_shows_that_it_took(site):
    office, clerk, chief = site.office, site.api("clerk"), site.api("chief")
    office.reconcile([PAID], [UNPAID])
    [ticket] = clerk.get("/tickets").json()["items"]
    path = f"/tickets/{ticket['ticket_id']}"
    assert clerk.post(f"{path}/request", json={"why": "lost", "evidence_version": 2}).status_code == 409
    asked = chief.post(f"{path}/request", json={"why": "lost", "evidence_version": 1}).json()
    assert (asked["state"], "approve" in asked["moves"]) == ("processing", False)
    approve = f"/actions/{asked['actions'][0]['action_id']}/approve"
    assert "someone else must approve" in chief.post(approve, json={"why": "mine"}).json()["error"]
    assert site.api("deputy").post(approve, json={"why": "right"}).json()["signers"] == ["chief", "deputy"]
    office.work()
    office.shop.write("local", office.endpoint.records)
    run = clerk.post("/runs", json={"from": "2026-12-01", "to": "2026-12-01"}).json()
    eventually(lambda: clerk.get(f"/runs/{run['run_id']}").json()["state"] == "finished")
    assert (run["started_by"], clerk.get(path).json()["root_cause"]) == ("web clerk", "lost_callback")
    assert clerk.get(f"/days/{SCOPE}/2026-12-01").json()["sources"][1]["totals"][0]["status"] == "succeeded"


def test_a_wrong_request_is_told_what_is_wrong(store, site):
    api = site.api("clerk")
    wrong = [{"limit": 501}, {"cursor": "junk"}, {"cursor": "WzFd"}, {"sate": "all"}, {"scope": "\0"}]
    for path, asked in product(("/days", "/differences", "/tickets", "/actions", "/runs", "/holds"), wrong):
        reply = api.get(path, params=asked)
        assert (reply.status_code, list(reply.json())) == (422, ["error"]), (path, asked)
    for asked in ({"category": "typo"}, {"from": "2026-12-02", "to": "2026-12-01"}):
        assert api.get("/differences", params=asked).status_code == 422
    assert api.get("/tickets", params={"scope": "nobody"}).status_code == 404
    assert api.post("/runs", json={"from": "0001-01-01", "to": "2026-01-01"}).status_code == 422
    held = api.post("/holds/releases", json={"merchant": "acme", "hours": 24 * 32, "why": "long"})
    assert held.json() == {"error": "a release lasts at most 31 days"}


def test_the_document_has_every_resource_behind_a_bearer_token(site):
    document = site.api("clerk").get("/openapi.json").json()
    resources = {path.split("/")[1] for path in document["paths"]}
    assert resources == {"days", "differences", "tickets", "actions", "runs", "holds"}
    assert {str(each["security"]) for path in document["paths"].values() for each in path.values()} == {
        "[{'HTTPBearer': []}]"
    }
