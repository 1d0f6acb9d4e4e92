import json
import os
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from recon.cli import main
from recon.store import views
from tests.shop import Shop

pytest_plugins = ["tests.servers"]

# Before any fixture of a wider scope can open a store.
os.environ.pop("RECON_DATABASE_URL", None)
# Or a command that is called in this process would take over its logging.
os.environ["RECON_LOG"] = "off"
# Or each process that a test starts would compile Recon again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    """To save time, a test of several cases runs its first on PostgreSQL and the rest on SQLite."""
    cases = defaultdict(lambda: {"sqlite": [], "postgres": []})
    for item in items if os.environ.get("RECON_POSTGRES_CASES") != "all" else ():
        if hasattr(item, "callspec") and (store := item.callspec.params.get("store")):
            cases[item.parent, item.originalname][store].append(item)
    several = [each for each in cases.values() if min(map(len, each.values())) > 1]
    repeats = {item for each in several for item in (each["sqlite"][0], *each["postgres"][1:])}
    config.hook.pytest_deselected(items=list(repeats))
    items[:] = [item for item in items if item not in repeats]


@pytest.fixture(autouse=True)
def _no_ambient_workspace(monkeypatch):
    monkeypatch.delenv("RECON_WORKSPACE", raising=False)
    monkeypatch.delenv("DAGSTER_HOME", raising=False)


@pytest.fixture(params=["sqlite", "postgres"])
def store(request):
    """Runs a test on each database."""
    if request.param == "postgres":
        request.getfixturevalue("on_postgres")
    return request.param


@pytest.fixture
def lazy_views(monkeypatch):
    """Builds the views only for a query. Building them after each step takes much of a desk test's time."""
    refresh, connect = views.refresh, views.connect
    monkeypatch.setattr(views, "refresh", lambda _: None)
    monkeypatch.setattr(views, "connect", lambda control: refresh(control) or connect(control))


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


@pytest.fixture
def wechat_shop(shop):
    return shop.configure(bill_format="wechat_trade")


@pytest.fixture
def recon(capsys):
    """Run the CLI. Returns its exit code, what it printed (parsed, with --json) and its messages."""

    def run(*arguments):
        code = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return code, json.loads(out) if "--json" in arguments and out else out, err

    return run


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(stack, monkeypatch):
    def start(fake):
        for name, value in fake.environment.items():
            monkeypatch.setenv(name, value)
        return stack.enter_context(fake)

    return start


@pytest.fixture
def samples():
    """Public bills, which their licences keep out of this repository."""
    folder = Path(os.environ.get("RECON_SAMPLES", Path(__file__).parents[2] / "shared" / "samples"))
    if not (folder / "EXPECTED.tsv").exists():
        pytest.skip("set RECON_SAMPLES to a folder of public sample bills")
    return folder
