"""Time every page and list of `recon serve` on a crowded workspace. See docs/speed.md."""

import argparse
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import requests

from benchmarks import crowded
from benchmarks.crowded import LARGE, LAST
from recon.desk import logins, queue, users
from recon.desk.desk import Desk
from recon.pipeline import raw_lines
from recon.store import parquet
from recon.store.id_index import IdIndex
from recon.store.key_index import KeyIndex
from recon.store.run import Run
from recon.store.workspace import Workspace

PAGE_MS, SEARCH_MS = 300, 1000
chance = random.Random(1)


def addresses(desk: Desk, days: int) -> dict[str, Callable[[], str]]:
    """Each call asks for another scope, day, ticket or id."""
    keys = [key for key in desk.scopes if key != LARGE]

    def day() -> str:
        return f"{chance.choice(keys)}/{LAST - timedelta(chance.randrange(days))}"

    def one_of(template: str, values: list[str]) -> Callable[[], str]:
        return lambda: template.format(chance.choice(values))

    def tickets(*scopes: str) -> list[str]:
        with desk.reading() as reader:
            return [ticket.id for ticket in queue.page(reader, queue.Filter(scopes), 2000).items]

    def orders(key: str) -> list[str]:
        entries = desk.control.day(key, LAST).result.matching.entries["bill"]
        return (
            parquet.scan(desk.run.lake, entries.path)
            .select("order_id")
            .collect()["order_id"]
            .sample(200)
            .to_list()
        )

    sorts, merchants = ["due", "amount", "newest", "oldest"], [key.partition("/")[0] for key in keys]
    small_orders = [order for key in keys[:: len(keys) // 10 + 1] for order in orders(key)]
    return {
        "overview": one_of(f"/?to={LAST}&start={{}}", ["0", "25"]),
        "overview of one merchant": one_of(f"/?to={LAST}&scope={{}}", merchants),
        "a day": lambda: f"/days/{day()}",
        "the large day": lambda: f"/days/{LARGE}/{LAST}",
        "queue, at work, each sort": one_of("/tickets?sort={}", sorts),
        "queue, all states, each sort": one_of("/tickets?state=all&sort={}", sorts),
        "queue, of one merchant": one_of("/tickets?state=all&scope={}", merchants),
        "queue, a filter that nothing fits": one_of(
            "/tickets?state=all&{}", ["owner=clerk", "category=ambiguous"]
        ),
        "queue, by order": one_of("/tickets?state=all&q=O{}", [str(n) for n in range(1000)]),
        "a ticket": one_of("/tickets/{}", tickets(keys[0])),
        "a ticket of the large day": one_of("/tickets/{}", tickets(LARGE)),
        "approvals": one_of("/approvals?proposed={}", ["true", "false"]),
        "holds": lambda: "/holds",
        "close": lambda: f"/close?day={LAST}&whole_month=true",
        "reports, upload": one_of("/{}", ["reports", "upload"]),
        "API days": one_of("/api/v1/days?{}", ["", "status=incomplete", f"scope={keys[-1]}"]),
        "API differences": one_of("/api/v1/differences?{}", ["", "category=ambiguous", f"scope={LARGE}"]),
        "API tickets": one_of("/api/v1/tickets?{}", ["", "state=all", "state=closed&sort=amount"]),
        "API actions": one_of("/api/v1/actions?{}", ["", "state=requested", "state=proposed", "state=done"]),
        "API runs": lambda: "/api/v1/runs",
        "API holds": lambda: "/api/v1/holds",
        "search, an order of a small day": one_of("/search?q={}", small_orders),
        "search, an order of the large day": one_of("/search?q={}", orders(LARGE)),
        "search, an id that nothing has": lambda: f"/search?q=none-{chance.random()}",
    }


def p95_ms(session: requests.Session, url: str, address: Callable[[], str], count: int) -> float:
    times = []
    for _ in range(count):
        path, started = address(), time.perf_counter()
        reply = session.get(url + path, allow_redirects=False, timeout=600)
        times.append(time.perf_counter() - started)
        is_lost = path.startswith("/search") and ("No matched day" in reply.text) != ("none-" in path)
        if reply.status_code != 200 or is_lost:
            sys.exit(f"{path} gave {reply.status_code}: {reply.text[-500:]}")
    return 1000 * sorted(times)[-(-count * 95 // 100) - 1]


def measure(root: Path, days: int, count: int, only: str) -> None:
    with Run.start(Workspace.open(root), "benchmark") as run:
        desk, started = Desk(run), time.perf_counter()
        IdIndex(run.control).update()
        raw_lines.prepare(desk)
        # A real run would have written these, and a ticket's page looks for its order in them.
        for day in run.control.days(desk.matching([crowded.key_of(0).partition("/")[0]])):
            for side, entries in day.result.matching.entries.items():
                KeyIndex(run.lake, entries, side)
        print(f"The server's caches were filled in {time.perf_counter() - started:.0f} s.", file=sys.stderr)
        token = users.add(desk, "benchmark", "controller", "approver", replace=True)
        logins.set_password(desk, "benchmark", "controller", password := logins.new_password())
        asked = {name: address for name, address in addresses(desk, days).items() if re.search(only, name)}
    command = [sys.executable, "-m", "recon", "serve", "--port", "0"]
    with subprocess.Popen(
        command, cwd=root, stderr=subprocess.PIPE, text=True, env=os.environ | {"RECON_LOG": "off"}
    ) as server:
        try:
            url, session = server.stderr.readline().split()[-1], requests.Session()
            csrf = re.search(r'name="csrf" value="([^"]+)"', session.get(f"{url}/sign-in").text)[1]
            session.post(f"{url}/sign-in", {"csrf": csrf, "name": "controller", "password": password})
            session.headers["Authorization"] = f"Bearer {token}"
            bare = p95_ms(session, url, lambda: "/account", count)
            print("| | 95th percentile, ms | ÷ an empty page | target |\n|---|---|---|---|")
            print(f"| an empty page (`/account`) | {bare:.0f} | 1.0 | |")
            for name, address in asked.items():
                ms, target = p95_ms(session, url, address, count), SEARCH_MS if "search" in name else PAGE_MS
                print(
                    f"| {name} | {ms:.0f} | {ms / bare:.1f} | {'met' if ms <= target else 'MISSED'} |",
                    flush=True,
                )
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scopes", type=int, default=500)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--tickets", type=int, default=1_000_000)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the large day")
    parser.add_argument("--requests", type=int, default=40, help="for each line")
    parser.add_argument("--only", default="", help="a pattern for the lines to measure")
    parser.add_argument("--keep", type=Path, help="a folder for the workspace, which is built only once")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = options.keep or Path(folder) / "crowded"
        if not root.exists():
            crowded.build(root, options.scopes, options.days, options.tickets, options.rows)
        measure(root, options.days, options.requests, options.only)
