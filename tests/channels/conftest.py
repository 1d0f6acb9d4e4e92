import logging

import pytest

from recon.channels import connect, http
from recon.channels.contract import Caller
from recon.model.api import APIS
from tests.channels.calling import LATER


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that clients would have slept, but for the shortest, which keep the pace."""
    slept = []
    monkeypatch.setattr(http, "sleep", lambda seconds: seconds > 0.001 and slept.append(seconds))
    monkeypatch.setattr(http, "_turns", {})
    return slept


@pytest.fixture
def client(stack, tmp_path):
    """For a fake or a source's table, with other keys of the source or of the Caller."""

    def make(fake, now=LATER, **keys):
        caller = {name: keys.pop(name, None) for name in ("account", "sub_account", "token_env")}
        caller["lists_payouts"] = keys.pop("lists_payouts", False)
        table = (
            {"requests_per_second": 1e6} | (fake if isinstance(fake, dict) else fake.source(tmp_path)) | keys
        )
        settings = APIS[table["api"]](**table)
        return stack.enter_context(connect(settings, Caller(tmp_path, lambda: now, **caller)))

    return make


@pytest.fixture
def reported(caplog):
    """All that was logged, and all that these errors and those behind them say."""
    caplog.set_level(logging.DEBUG)

    def text(*errors):
        said = [caplog.text]
        for error in errors:
            while error:
                said += [str(error), repr(error), repr(vars(error))]
                error = error.__cause__ or error.__context__
        return "\n".join(said)

    return text
