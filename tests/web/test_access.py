from datetime import timedelta

import pytest
from joserfc.jwk import ECKey

from recon.desk import logins, users
from recon.model.errors import UsageError
from tests.shop import SCOPE
from tests.web.provider import FakeProvider
from tests.web.site import PASSWORD, RIVAL, text_of


def is_in(browser):
    return browser.get("/account").url.path == "/account"


def test_there_is_no_password_until_one_is_made_and_it_is_stored_only_as_a_hash(site, recon):
    browser, root = site.browser(), site.office.shop.root
    assert [
        browser.sign_in(name, word).status_code for name, word in (("clerk", ""), ("admin", "admin"))
    ] == [401, 401]
    password = recon("--workspace", root, "users", "password", "Clerk", "--json")[1]["password"]
    assert browser.sign_in(" CLERK", password, next="/holds").url.path == "/holds"
    stored = b"".join(path.read_bytes() for path in (root / "var").glob("control.sqlite*"))
    assert b"$argon2id$" in stored
    assert password.encode() not in stored


def test_attempts_run_out_for_a_guesser_and_not_for_the_owner_elsewhere(site):
    logins.set_password(site.desk, "test", "clerk", PASSWORD)
    guesser = site.browser(address="192.0.2.1")
    assert [guesser.sign_in("clerk", f"guess {n}").status_code for n in range(6)] == [401] * 5 + [429]
    assert guesser.sign_in("clerk").status_code == 429
    assert site.browser(address="192.0.2.2").sign_in("clerk").url.path == "/"
    spread = [
        site.browser(address=f"198.51.100.{n}").sign_in("clerk", "guess").status_code for n in range(31)
    ]
    assert spread == [401] * 30 + [429]


def test_a_session_ends_with_signing_out_its_time_a_new_password_a_new_role_or_removal(store, site):
    def sign_out(browser):
        copied = dict(browser.cookies)
        browser.submit("/sign-out")
        browser.cookies = copied

    def wait(_):
        site.office.now += logins.SESSION + timedelta(seconds=1)

    def change_elsewhere(_):
        (other := site.browser()).sign_in("clerk")
        other.submit("/account", password=PASSWORD, new="another long one", again="another long one")
        assert is_in(other)

    for end in (
        sign_out,
        wait,
        change_elsewhere,
        lambda _: users.add(site.desk, "test", "clerk", "viewer", replace=True),
        lambda _: users.remove(site.desk, "test", "clerk"),
    ):
        end(browser := site.browser("clerk"))
        assert not is_in(browser)
    site.add("clerk", "operator")
    assert site.browser().sign_in("clerk").status_code == 401


def test_a_new_token_does_not_widen_what_a_user_sees(site):
    site.configure(RIVAL)
    site.add("outsider", "viewer", ["rival"])
    with pytest.raises(UsageError, match="sees only rival"):
        users.add(site.desk, "test", "outsider", "viewer", replace=True)
    with pytest.raises(UsageError, match="no merchant rivl"):
        site.add("other", "viewer", ["rivl"])


def test_cookies_need_tls_anywhere_but_on_this_machine_and_pages_load_nothing_from_elsewhere(site):
    for url, is_secure in (
        ("http://127.0.0.1", False),
        ("http://recon.example", True),
        ("https://localhost", True),
    ):
        headers = site.browser(url=url).get("/sign-in").headers
        flags = headers["Set-Cookie"].split("; ")
        assert ("secure" in flags, "httponly" in flags, "samesite=lax" in flags) == (is_secure, True, True)
        assert headers["Content-Security-Policy"].startswith("default-src 'self';")
        assert headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize(
    "onward", ["//evil.example", "https://evil.example", "/\\evil.example", "/\t/evil.example"]
)
def test_nobody_is_sent_on_to_another_site(site, onward):
    reply = site.browser().get("/language", params={"to": "zh", "next": onward}, follow_redirects=False)
    assert reply.headers["Location"] == "/"


def test_a_body_past_its_limit_is_refused(site):
    site.configure("[console]\nupload_megabytes = 2\n")
    browser, place = site.browser("clerk"), {"source": f"{SCOPE} bill", "day": "2026-12-01"}
    sizes = {1_500_000: 200, 2_200_000: 413}
    assert {
        n: browser.submit("/upload", {"file": ("a.csv", b"a" * n)}, **place).status_code for n in sizes
    } == sizes
    assert browser.submit("/tickets/move", why="a" * 1_500_000).status_code == 413
    assert site.api("clerk").post("/runs", content=b" " * 1_500_000).status_code == 413


def test_a_provider_signs_in_only_a_known_user_whose_token_holds(site, serve):
    provider = serve(FakeProvider())
    site.configure(
        f'[console.oidc]\nissuer = "{provider.url}"\nclient_id = "recon"\nsecret_env = "OIDC_SECRET"\n'
    )
    site.add("clerk@example.com", "operator")
    good = {"email": "Clerk@example.com", "email_verified": True}

    def attempt(claims, returning=None):
        browser = site.browser()
        sent = browser.get("/sign-in/sso?next=/holds", follow_redirects=False).headers["Location"]
        reply = (returning or browser).get(provider.authorize(sent, **claims))
        return reply.url.path if is_in(returning or browser) else reply.status_code

    assert "company account" in text_of(site.browser().get("/sign-in"))
    assert attempt(good) == "/holds"
    assert [
        attempt(good | wrong) for wrong in ({"email": "other@example.com"}, {"email_verified": False})
    ] == [403] * 2
    for wrong in ({"nonce": "old"}, {"aud": "other"}, {"iss": "https://other.example"}, {"exp": 1}):
        assert attempt(good | wrong) == 401, wrong
    assert attempt(good, returning=site.browser()) == 401
    provider.signing_key = ECKey.generate_key()
    assert attempt(good) == 401
