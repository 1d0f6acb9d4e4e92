"""Start `recon up` for real, and talk to it as the UI does."""

import json
import signal
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress

import psutil

from resources.events import ASSETS
from tests.servers import free_port

_BACKFILL = """mutation($days: [String!]!, $assets: [AssetKeyInput!]) {
  launchPartitionBackfill(backfillParams: {partitionNames: $days, assetSelection: $assets}) {
    ... on LaunchBackfillSuccess { backfillId }
  }
}"""
_STATUS = """query($id: String!) {
  partitionBackfillOrError(backfillId: $id) { ... on PartitionBackfill { status } }
}"""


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
    port = free_port()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(query, **variables):
        body = json.dumps({"query": query, "variables": variables}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/graphql", body, {"Content-Type": "application/json"}
        )
        with opener.open(request, timeout=30) as reply:
            return json.load(reply)["data"]

    process = subprocess.Popen(
        [*command, "up", "--port", str(port), "--serve-port", str(free_port()), *options], cwd=root
    )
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


def backfill(ask, days):
    """Launches one of all assets. Returns a probe for how it ended."""
    launched = ask(_BACKFILL, days=days, assets=[{"path": [asset]} for asset in ASSETS])

    def end():
        status = ask(_STATUS, id=launched["launchPartitionBackfill"]["backfillId"])
        return (found := status["partitionBackfillOrError"]["status"]) != "REQUESTED" and found

    return end


def run_statuses(ask):
    """Without the desk's."""
    runs = ask("{ runsOrError { ... on Runs { results { jobName status } } } }")["runsOrError"]["results"]
    return sorted(run["status"] for run in runs if run["jobName"] != "work")


def matched_partitions(ask):
    return partition_stats(ask)["numMaterialized"]


def partition_stats(ask):
    query = """{ assetNodeOrError(assetKey: {path: ["matching"]}) {
        ... on AssetNode { partitionStats { numMaterialized numFailed numPartitions } }
    } }"""
    return ask(query)["assetNodeOrError"]["partitionStats"]


def events_in(*logs):
    """Fails on a line that is not JSON."""
    return {json.loads(line)["event"] for log in logs for line in log.read_text().splitlines()}


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False
