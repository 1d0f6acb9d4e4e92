"""Every route, for each role, for nobody, and for someone who sees only another merchant."""

import io
import zipfile
from datetime import timedelta

import pytest

from recon.desk import approvals, closing, holds
from recon.model.kinds import ROLES
from recon.pipeline.uploads import Offer
from recon.web import console
from recon.web.api import routes
from tests.desk.office import CLOSED, PAID
from tests.shop import ACCOUNT, SCOPE, day, pay
from tests.web.site import DAY, RIVAL

SECRETS = ("ORDER-OF-ACME", "777.77", "77777", "acme/wechat")
WHY = {"why": ""}  # Refused by the desk, but only after the role and the merchant have passed.


@pytest.fixture
def world(site):
    office = site.office
    secret = {"order_id": "ORDER-OF-ACME", "amount": "777.77"}
    office.reconcile([PAID | secret], [CLOSED | secret, pay("T2")])
    [action] = office.decide(approvals.request, office.clerk, [office.tickets()[0].id])
    close = office.decide(closing.request, office.clerk, [SCOPE], day(1), day(1), carry=True)
    office.decide(closing.approve, office.chief, close.id)
    release = office.decide(holds.request_release, office.clerk, "acme", office.now + timedelta(hours=1))
    offer = Offer(
        office.desk,
        office.clerk,
        office.desk.scope(SCOPE),
        "local",
        day(1),
        "a.csv",
        office.shop.file("local"),
    )
    upload = offer.submit("again")
    site.configure(RIVAL)
    ticket, run = action.ticket_id, office.desk.run.id
    moving = {"ticket": ticket, "move": "comment"} | WHY
    source = {"source": f"{SCOPE} local", "day": "2026-12-01"}
    period = {"scope": SCOPE, "day": "2026-12-01"}
    pages = {
        "GET /sign-in": (None, "/sign-in"),
        "POST /sign-in": (None, "/sign-in"),
        "GET /sign-in/sso": (None, "/sign-in/sso"),
        "GET /sign-in/sso/back": (None, "/sign-in/sso/back"),
        "GET /language": (None, "/language?to=en"),
        "GET /account": ("viewer", "/account"),
        "POST /account": ("viewer", "/account", {"new": "a"}),
        "GET /": ("viewer", "/"),
        "GET /search": ("viewer", "/search?q=T1"),
        "GET /days/{merchant}/{channel}/{currency}/{date}": ("viewer", DAY),
        "POST /days/{merchant}/{channel}/{currency}/{date}/run": ("operator", f"{DAY}/run"),
        "GET /tickets": ("viewer", "/tickets?state=all"),
        "GET /tickets/{id}": ("viewer", f"/tickets/{ticket}"),
        "POST /tickets/move": ("operator", "/tickets/move", moving),
        "POST /tickets/export": ("viewer", "/tickets/export"),
        "GET /approvals": ("viewer", "/approvals"),
        "POST /pause": ("operator", "/pause", {"is_on": "true"} | WHY),
        "GET /holds": ("viewer", "/holds"),
        "POST /holds/releases": ("operator", "/holds/releases", {"merchant": "acme", "hours": 1} | WHY),
        "POST /holds/releases/{id}/approve": ("approver", f"/holds/releases/{release.id}/approve", WHY),
        "GET /upload": ("operator", "/upload"),
        "POST /upload": ("operator", "/upload", source),
        "POST /upload/accept": ("operator", "/upload/accept", source),
        "GET /upload/{id}": ("operator", f"/upload/{upload.id}"),
        "POST /upload/{id}": ("operator", f"/upload/{upload.id}", {"move": "reject"} | WHY),
        "GET /reports": ("viewer", "/reports"),
        "GET /reports/period": ("viewer", "/reports/period?day=2026-12-01&sort=html"),
        "GET /reports/statement": ("viewer", "/reports/statement?day=2026-12-01&merchant=acme"),
        "GET /close": ("viewer", "/close?day=2026-12-01"),
        "POST /close": ("operator", "/close", period | WHY),
        "POST /close/reopen": ("operator", "/close/reopen", period | WHY),
        "GET /close/{id}": ("viewer", f"/close/{close.id}"),
        "POST /close/{id}": ("operator", f"/close/{close.id}", {"move": "reject"} | WHY),
        "POST /close/{id}/bundle": ("operator", f"/close/{close.id}/bundle"),
        "POST /sign-out": ("viewer", "/sign-out"),
    }
    calls = {
        "GET /openapi.json": ("viewer", "/openapi.json"),
        "GET /days": ("viewer", "/days"),
        "GET /days/{merchant}/{channel}/{currency}/{business_date}": ("viewer", DAY),
        "GET /differences": ("viewer", "/differences"),
        "GET /tickets": ("viewer", "/tickets"),
        "GET /tickets/{ticket_id}": ("viewer", f"/tickets/{ticket}"),
        "POST /tickets/{ticket_id}/{move}": ("operator", f"/tickets/{ticket}/comment", {"why": "seen"}),
        "GET /actions": ("viewer", "/actions"),
        "GET /actions/{action_id}": ("viewer", f"/actions/{action.id}"),
        "POST /actions/{action_id}/{move}": ("approver", f"/actions/{action.id}/retry", {"why": "again"}),
        "GET /runs": ("viewer", "/runs"),
        "GET /runs/{run_id}": ("viewer", f"/runs/{run}"),
        "POST /runs": ("operator", "/runs", {"scope": [SCOPE], "from": "2026-12-01", "to": "2026-12-01"}),
        "GET /holds": ("viewer", "/holds"),
        "POST /holds/releases": (
            "operator",
            "/holds/releases",
            {"merchant": "acme", "hours": 1, "why": "no"},
        ),
        "POST /holds/releases/{release_id}/approve": (
            "approver",
            f"/holds/releases/{release.id}/approve",
            {"why": "yes"},
        ),
    }
    assert set(pages) == {f"{page.method} {page.path}" for page in console.PAGES}
    assert set(calls) == {
        f"{method} {route.path}" for route in routes.router.routes for method in route.methods
    }
    return pages, calls


def walk(site, name, pages, calls, change=lambda fields: fields):
    """Yields each route's name, least role and reply."""
    browser = site.browser(name)
    csrf = browser.csrf
    for route, (role, url, *fields) in pages.items():
        method = route.split()[0]
        data = change({"csrf": csrf} | next(iter(fields), {})) if method == "POST" else None
        yield route, role, browser.request(method, url, data=data, follow_redirects=False)
    api = site.api(name) if name else site.browser(url="http://127.0.0.1/api/v1")
    for route, (role, url, *body) in calls.items():
        yield f"API {route}", role, api.request(route.split()[0], url, json=next(iter(body), None))


def test_each_role_gets_every_route_that_is_open_to_it_and_no_other(store, site, world):
    before = site.audit_head
    for route, role, reply in walk(site, None, *world):
        if route.startswith("API"):
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), route
        elif role:
            assert reply.headers["Location"].startswith("/sign-in"), route
    assert site.audit_head == before
    assert [site.browser().get(path).status_code for path in ("/healthz", "/metrics")] == [200, 401]
    for own in ROLES:
        site.add(own, own)
        assert b"recon_" in site.api(own).get("http://127.0.0.1/metrics").content
        for route, role, reply in walk(site, own, *world):
            if role and ROLES.index(own) < ROLES.index(role):
                assert reply.status_code == 403, (own, route)
            elif role:
                expected = (200,) if "GET" in route else (200, 201, 202, 303, 409)
                assert reply.status_code in expected, (own, route, reply.text)


def test_an_admin_of_another_merchant_sees_and_changes_nothing_of_this_one(site, world):
    def shown(reply):
        if reply.content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(reply.content)) as archive:
                return "".join(archive.read(name).decode(errors="replace") for name in archive.namelist())
        # An address that was asked for may be repeated back.
        return reply.text.replace("there is no scope acme/wechat", "").replace("next=/days/acme/wechat", "")

    site.add("outsider", "admin", ["rival"])
    site.add("insider", "admin", ["acme"])
    pages, calls = world
    del pages["POST /pause"]  # Anyone may stop the line.
    replies = walk(site, "outsider", pages, calls, lambda fields: fields | {"why": "mine now"})
    next(replies)
    before = site.audit_head
    for route, _, reply in replies:
        assert [secret for secret in SECRETS if secret in shown(reply)] == [], route
        assert reply.status_code < 500, route
    assert site.audit_head == before
    assert "acme" not in site.api("outsider").get("http://127.0.0.1/metrics").text
    telling = [
        route for route, _, reply in walk(site, "insider", *world) if any(s in shown(reply) for s in SECRETS)
    ]
    assert len(telling) > 20


def test_no_form_is_taken_without_its_token(site, world):
    forged = walk(site, "chief", world[0], {}, lambda fields: fields | {"csrf": "guess", "why": "forged"})
    assert {reply.status_code for route, _, reply in forged if route.startswith("POST")} == {403}


def test_what_is_another_merchants_in_a_merchants_own_results_is_kept_from_its_users(site):
    office, root = site.office, site.office.shop.root
    site.configure(RIVAL.replace("rival-bill", "bill").replace("start =", f'account = "{ACCOUNT}"\nstart ='))
    shared = office.shop.text
    (root / "recon.toml").write_text(shared.replace('"inbox/bill/{date}*" }', '"inbox/rival-bill/{date}*" }'))
    office.shop.deliver(1, [], [pay("T1", id="ID-OF-RIVAL")])
    for side in ("bill", "local"):
        (root / "inbox" / side).rename(root / "inbox" / f"rival-{side}")
        (root / "inbox" / side).mkdir()
    office.shop.reconcile([pay("T1")], [])
    (root / "recon.toml").write_text(shared)
    office.shop.reconcile([pay("T2", amount="CELL-OF-RIVAL")], [], on=2)
    office.now += timedelta(days=1)
    site.add("insider", "admin", ["acme"])

    def told(name):
        browser, api = site.browser(name), site.api(name)
        browser.submit("/pause", is_on="true", why="so that the tickets are up to date")
        [ticket] = api.get("/tickets?category=scope_mismatch").json()["items"]
        paths = (f"/tickets/{ticket['ticket_id']}", DAY, DAY.replace("-01", "-02"))
        replies = [client.get(path) for client in (browser, api) for path in paths]
        replies += [browser.get("/search?q=T1"), browser.submit("/tickets/export")]
        replies += [api.get("/days"), api.get("/differences")]
        assert {reply.status_code for reply in replies} == {200}
        return sum("rival" in reply.text.lower() for reply in replies)

    assert (told("chief"), told("insider")) == (8, 0)
