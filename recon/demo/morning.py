"""A morning at the demo's desk, with the example endpoint standing in for the shop."""

import os
import secrets
import shlex
import sys
from base64 import b64encode
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl

from recon.demo import week
from recon.demo.shop import Shop
from recon.desk import approvals, logins, tickets, users
from recon.desk.desk import Desk
from recon.model.action import Action
from recon.model.ticket import Ticket
from recon.pipeline.reconcile import reconcile
from recon.pipeline.work import work
from recon.store import views
from recon.store.run import Run
from recon.store.workspace import Workspace

SCOPE = "acme/wechat/CNY"
_ACTIONS = '\n[scope.actions]\nurl = "{url}"\nsecret_env = "SHOP_SECRET"\nautomatic = ["book_payment"]\n'


@dataclass(frozen=True)
class Morning:
    booked: Ticket
    refund: Action
    passwords: dict[str, str]
    suggestions: list[str]


def spend(folder: Path, dates: list[date]) -> Morning:
    os.environ["SHOP_SECRET"] = secret = f"whsec_{b64encode(secrets.token_bytes(24)).decode()}"
    shop = Shop(folder / "shop.sqlite", secret)
    records = pl.concat(
        pl.read_csv(week.wechat_export(folder, day), infer_schema=False).with_columns(business_date=day)
        for day in dates
    )
    shop.add(records.unique("id", keep="last", maintain_order=True).to_dicts())
    with shop.serving() as url:
        (config := folder / "recon.toml").write_text(config.read_text() + _ACTIONS.format(url=url))
        with Run.start(Workspace.open(folder), "demo") as run:
            booked = _book_the_lost_callback(desk := Desk(run), shop)
            refund, token = _ask_for_a_refund(desk)
            # A refund needs a channel's API, which the demo lacks. This fix needs only the shop.
            with desk.reading() as reader:
                [unrecorded] = reader.find(Action, name="create_record", scope=SCOPE)
            passwords = {name: logins.new_password() for name in ("clerk", "controller")}
            for name, password in passwords.items():
                logins.set_password(desk, "demo", name, password)
            views.refresh(run.control)
    serve = f"{shlex.quote(sys.executable)} -m recon.demo.shop shop.sqlite --port {urlsplit(url).port}"
    return Morning(
        booked,
        refund,
        passwords,
        [
            "recon serve",
            "recon tickets list",
            f"recon tickets show {booked.id}",
            f"export SHOP_SECRET={secret}; {serve} &",
            f'RECON_TOKEN={token} recon tickets approve {unrecorded.id} --why "the shop lacks it"',
            "recon work",
        ],
    )


def _book_the_lost_callback(desk: Desk, shop: Shop) -> Ticket:
    work(desk)
    with desk.reading() as reader:
        [booking] = reader.find(Action, state="done")
    # The shop exports the day again, and reconciling that shows that the booking took.
    export = week.wechat_export(desk.run.workspace.root, booking.business_date)
    now = pl.DataFrame(shop.export(booking.business_date)).filter(id=booking.reference)
    before = pl.read_csv(export, infer_schema=False)
    before.update(now, on="id").write_csv(export)
    reconcile(desk.run, [(desk.scope(SCOPE), [booking.business_date])])
    work(desk)
    with desk.reading() as reader:
        return tickets.named(reader, [booking.ticket_id])[0]


def _ask_for_a_refund(desk: Desk) -> tuple[Action, str]:
    """Returns the request, and the token of the user who can approve it."""
    clerk = users.authenticate(desk, users.add(desk, "demo", "clerk", "operator"))
    with desk.reading() as reader:
        [proposal] = reader.find(Action, name="refund")
    [refund] = approvals.request(desk, clerk, [proposal.id], "the order had been closed when it was paid")
    return refund, users.add(desk, "demo", "controller", "approver")
