"""Start `recon up` for real, and talk to it as the UI does."""

import json
import signal
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import psutil


def eventually(probe, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := probe():
                return found
        time.sleep(0.5)
    raise TimeoutError(f"nothing after {seconds} s")


@contextmanager
def recon_up(command, root, *options):
    """Yields a function that asks GraphQL. Afterwards checks that nothing is left running."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/graphql", body, {"Content-Type": "application/json"}
        )
        with opener.open(request, timeout=30) as reply:
            return json.load(reply)["data"]

    process = subprocess.Popen([*command, "up", "--port", str(port), *options], cwd=root)
    try:
        eventually(lambda: ask("{ assetNodes { id } }")["assetNodes"])
        yield ask
    finally:
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(signal.SIGTERM)
        code = process.wait(60)
    assert code == 0
    assert children
    assert [child for child in children if _is_alive(child)] == []


def matched_partitions(ask):
    query = """{ assetNodeOrError(assetKey: {path: ["matching"]}) {
        ... on AssetNode { partitionStats { numMaterialized } }
    } }"""
    return ask(query)["assetNodeOrError"]["partitionStats"]["numMaterialized"]


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
