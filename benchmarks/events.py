"""Post events to a real `recon serve`, beside a server that only syncs each body. See docs/speed.md."""

import argparse
import asyncio
import json
import os
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests
import uvicorn
from standardwebhooks import Webhook
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.desk import SECRET, expect, recon
from recon.demo import week

TARGET_PER_SECOND = 5000
PAYMENTS_PER_LOST_CALLBACK = 1000


def serve_baseline() -> None:
    """The least that a durable endpoint does: parse the body, append it to a file, and sync."""
    with Path("bodies").open("ab", buffering=0) as log:

        async def take(request: Request) -> JSONResponse:
            log.write(body := await request.body())
            await asyncio.to_thread(os.fsync, log.fileno())
            return JSONResponse({"new": len(json.loads(body))})

        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
        app = Starlette(routes=[Route("/{path:path}", take, methods=["POST"])])
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def traffic(payments: int, paid_at: datetime) -> Iterator[dict[str, str]]:
    for n in range(payments):
        scattered = n * 2_654_435_761 % 2**32  # Real ids do not come in the order of an index.
        both = {"order_id": f"O{scattered:015}", "channel_txn_id": f"42{scattered:026}", "amount": "12.50"}
        yield both | {"side": "channel", "occurred_at": paid_at.isoformat()}
        status = "succeeded" if n % PAYMENTS_PER_LOST_CALLBACK else "pending"
        yield both | {"side": "local", "id": f"L{n}", "status": status}


@contextmanager
def killed_afterwards(root: Path, *arguments: str) -> Iterator[str]:
    with subprocess.Popen(
        [sys.executable, *arguments], cwd=root, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stderr.readline().split()[-1]
        finally:
            server.kill()


def post_all(url: str, bodies: list[bytes], senders: int) -> tuple[float, int]:
    """The seconds that it took, and how many events were acknowledged as new."""

    def send(share: list[bytes]) -> int:
        new = 0
        with requests.Session() as session:
            for body in share:
                now = datetime.now(UTC)
                headers = {"webhook-id": "m", "webhook-timestamp": str(int(now.timestamp()))}
                headers["webhook-signature"] = Webhook(SECRET).sign("m", now, body)
                reply = session.post(f"{url}/events/acme/wechat", body, headers=headers)
                reply.raise_for_status()
                new += reply.json()["new"]
        return new

    started = time.perf_counter()
    with ThreadPoolExecutor(senders) as pool:
        new = sum(pool.map(send, (bodies[n::senders] for n in range(senders))))
    return time.perf_counter() - started, new


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payments", type=int, default=150_000, help="each makes two events")
    parser.add_argument("--batch", type=int, default=500)
    parser.add_argument("--senders", type=int, default=2)
    options = parser.parse_args()
    paid_at = datetime.now(UTC) - timedelta(hours=1)
    events = list(traffic(options.payments, paid_at))
    bodies = [
        json.dumps(events[n : n + options.batch]).encode() for n in range(0, len(events), options.batch)
    ]
    os.environ |= {"EVENTS_SECRET": SECRET, "PYTHONPATH": str(Path(__file__).parents[1])}
    servers = {
        "baseline": ["-c", "from benchmarks.events import serve_baseline; serve_baseline()"],
        "recon serve": ["-m", "recon", "serve", "--port", "0"],
    }
    with tempfile.TemporaryDirectory() as folder:
        root, block = Path(folder), week.scope_block("wechat", paid_at.date() - timedelta(1))
        (root / "recon.toml").write_text(f'{block}[scope.realtime]\nsecret_env = "EVENTS_SECRET"\n')
        for name, arguments in servers.items():
            with killed_afterwards(root, *arguments) as url:
                seconds, new = post_all(url, bodies, options.senders)
            expect(new, len(events))
            print(f"{name}: {new:,} events in {seconds:.1f} s, {new / seconds:,.0f} a second")
        with closing(sqlite3.connect(root / "var" / "events.sqlite")) as db:
            expect(db.execute("select count(*) from events").fetchone(), (len(events),))
        print(f"none lost after kill -9; the target is {TARGET_PER_SECOND:,} a second")
        seconds, worked = recon(root, "work")
        lost = len(range(0, options.payments, PAYMENTS_PER_LOST_CALLBACK))
        expect(worked["tickets"], {"confirmed": lost})
        print(f"recon work: {options.payments:,} payments checked and {lost:,} ticketed in {seconds:.1f} s")


if __name__ == "__main__":
    main()
