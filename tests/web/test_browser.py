"""The console in real Chromium."""

import socket
from threading import Thread

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from recon.desk import logins
from tests.desk.office import CLOSED, PAID
from tests.servers import program
from tests.shop import refund
from tests.web.site import PASSWORD

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def url(site):
    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(site.app, log_level="warning", lifespan="off", ws="none"))
    (thread := Thread(target=server.run, args=[[listener]])).start()
    yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    server.should_exit = True
    thread.join()


@pytest.fixture
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=QUIET)


def test_a_refund_is_found_proposed_refused_to_its_requester_approved_by_another_and_closes(
    site, url, chromium
):
    office, addresses, faults = site.office, [], []
    channel = office.connect()
    office.reconcile([PAID], [CLOSED])

    def signed_in(name, **device):
        logins.set_password(site.desk, "test", name, PASSWORD)
        page = chromium.new_page(base_url=url, **device)
        page.on("request", lambda request: addresses.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.goto("/")
        page.get_by_label("Name" if "locale" not in device else "用户名").fill(name)
        page.keyboard.press("Tab")
        page.keyboard.type(PASSWORD)
        page.keyboard.press("Enter")
        page.wait_for_url("/")
        return page

    chief = signed_in("chief")
    expect(chief.locator(".tiles")).to_contain_text("10.00 CNY")
    chief.get_by_role("link", name="2026-12-01: Confirmed differences").press("Enter")
    chief.get_by_role("link", name="Paid on a closed order").click()
    expect(chief.locator(".differs")).to_contain_text("Closed")
    chief.locator("#why-sign").fill("the order had been closed")
    chief.keyboard.press("Tab")
    chief.keyboard.press("Enter")
    expect(chief.get_by_role("status")).to_contain_text("A second person must now approve")
    expect(chief.get_by_role("button", name="Approve")).to_have_count(0)

    chief.get_by_role("navigation", name="Sections").get_by_text("Queue").click()
    chief.get_by_label("Select this page").check()
    chief.get_by_label("With the selected").select_option("approve")
    chief.get_by_label("Reason").fill("I agree with myself")
    chief.get_by_role("button", name="Apply (1)").click()
    expect(chief.get_by_role("alert")).to_contain_text("someone else must approve")
    expect(chief.get_by_label("Reason")).to_have_value("I agree with myself")
    office.work()
    assert channel.refunds == []

    deputy = signed_in("deputy", locale="zh-CN", viewport={"width": 390, "height": 844})
    deputy.locator("nav [href='/approvals']").click()
    expect(deputy.locator(".request")).to_contain_text("the order had been closed")
    assert deputy.evaluate("document.documentElement.scrollWidth") == 390
    deputy.locator(".request").get_by_label("原因").fill("同意")
    deputy.keyboard.press("Enter")  # It might as well have been a reason to reject.
    deputy.get_by_role("button", name="批准").click(timeout=10_000)
    expect(deputy.get_by_role("status")).to_contain_text("已批准")

    office.work()
    assert (len(channel.refunds), office.action.signers) == (1, ("chief", "deputy"))
    office.shop.deliver(2, [refund(office.action.reference, "O", office.action.key)], [])
    chief.goto("/days/acme/wechat/CNY/2026-12-02")
    chief.get_by_role("button", name="Run again").click()
    expect(chief.get_by_role("heading", level=1)).to_contain_text("Matched")
    office.work()
    chief.keyboard.press("/")
    chief.keyboard.type("O\n")
    chief.get_by_role("link", name="Paid on a closed order").click()
    expect(chief.get_by_role("heading", level=1)).to_contain_text("Closed")
    expect(chief.locator("aside")).to_contain_text("Overpayment")
    assert ([each for each in addresses if not each.startswith(url)], faults) == ([], [])
