import hashlib
import json
import shutil
from io import BytesIO
from zipfile import ZipFile

import polars as pl
import pytest

from recon.desk.desk import Desk
from recon.model.errors import NotAllowedError, ReconError
from recon.reports import bundle, bundle_check
from recon.reports import bundle_layout as layout
from tests.shop import SCOPE, day, pay

OTHER = """
[[scope]]
merchant = "other"
channel = "wechat"
currency = "CNY"
timezone = "Asia/Shanghai"
start = 2026-12-01
sources.bill = {{ format = "table", path = "inbox/{bill}" }}
sources.local = {{ format = "table", path = "inbox/other/{{date}}*" }}
"""


def members_of(path):
    with ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def findings(members, path, *, reseal=False, digest=None):
    if reseal:
        listed = [
            {"name": name, "size_bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
            for name, data in members.items()
            if name != layout.MANIFEST
        ]
        manifest = json.loads(members[layout.MANIFEST]) | {"members": listed}
        members = members | {layout.MANIFEST: layout.as_json(layout.Manifest(**manifest))}
    with ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return "\n".join(bundle_check.verify(path, digest).findings)


def test_the_commands_close_a_day_and_its_bundle_verifies_without_the_workspace(
    books, recon, tmp_path, monkeypatch
):
    def run(user, *arguments):
        monkeypatch.setenv("RECON_TOKEN", books.tokens[user])
        return recon("--workspace", books.shop.root, *arguments)

    books.deliver(1, [pay("A"), pay("B")], [pay("A")])
    on, target = ("--date", day(1)), tmp_path / "evidence.zip"
    assert [run("clerk", "close", "check", *period)[0] for period in (on, ("--month", "2026-12"))] == [1, 3]
    name = run("clerk", "close", "request", *on, "--carry", "--why", "day end", "--json")[1]["id"]
    assert "Approved by chief: fine" in run("chief", "close", "approve", name, "--why", "fine")[1]
    assert [run("clerk", *command, *on)[1].count(" closed ") for command in (["status"], ["run"])] == [1, 1]
    code, out, _ = run("clerk", "statement", *on, "--out", tmp_path / "statement.xlsx")
    assert (code, "20.00" in out, (tmp_path / "statement.xlsx").exists()) == (0, True, True)
    digest = run("clerk", "bundle", "export", name, "--out", target, "--json")[1]["digest"]
    assert run("clerk", "close", "list", "--json")[1][0]["bundles"] == [digest]
    members = members_of(target)
    assert books.shop.file("bill").read_bytes() in members.values()
    assert json.loads(members["tickets.jsonl"])["category"] == "missing_local"
    secrets = [*books.tokens.values(), books.clerk.token_sha256, books.chief.token_sha256]
    assert not any(secret.encode() in data for secret in secrets for data in members.values())
    shutil.rmtree(books.shop.root)
    assert recon("bundle", "verify", target, "--digest", digest)[0] == 0
    target.write_bytes(target.read_bytes()[:-40])
    assert recon("bundle", "verify", target)[0] == 1


def test_whatever_is_done_to_a_bundle_is_found(books, tmp_path):
    books.deliver(1, [pay("A"), pay("B")], [pay("A")])
    closed, path = books.close(), tmp_path / "bundle.zip"
    digest = bundle.write(books.desk, closed.id, path)
    members = members_of(path)
    assert findings(members, path, reseal=True, digest=digest) == ""
    for name, data in members.items():
        assert name in findings(members | {name: data + b" "}, path)
        assert name in findings({other: kept for other, kept in members.items() if other != name}, path)
    assert findings(members | {"extra": b""}, path) == "extra was added"

    def edited(part, **columns):
        name, written = next(name for name in members if part in name), BytesIO()
        pl.read_parquet(members[name]).with_columns(**columns).write_parquet(written)
        return {name: written.getvalue()}

    def replaced(name, old, new):
        return {name: members[name].replace(old, new)}

    raw = next(name for name in members if name.startswith("raw/"))
    for forged, finding in (
        (edited("cases-", amount=pl.col("amount") + 1), "its differences do not add up"),
        (edited("cases-", channel_amount=pl.col("channel_amount") + 1), "but its outcomes have"),
        (edited("entries", amount=pl.col("amount") + 1), "its entries do not add up"),
        (replaced("statements/acme.json", b"2000", b"2001"), "not what the signed days add up to"),
        (replaced("signed.jsonl", b'"version":1', b'"version":2'), "is not what C"),
        (replaced("closing.json", b"chief", b"clerk"), "do not show two people"),
        (replaced("audit.jsonl", b"checked", b"unread"), "was edited"),
        (replaced("statements/acme.html", b"20.00", b"21.00"), "not what the signed days add up to"),
        (replaced("tickets.jsonl", b"confirmed", b"closed"), "not what its audit entries make it"),
        ({"tickets.jsonl": b""}, "not what its audit entries make it"),
        ({"statements/other.json": members["statements/acme.json"]}, "was added"),
        (replaced(raw, b"10.00", b"11.00"), "not the file that its name stands for"),
    ):
        assert finding in findings(members | forged, path, reseal=True)
    assert "its digest is" in findings(members | {"tickets.jsonl": b""}, path, reseal=True, digest=digest)

    books.reopen()
    assert bundle.write(books.desk, closed.id, path) == digest
    archived = books.desk.run.lake.raw(raw.removeprefix("raw/"))
    archived.unlink()
    archived.write_text("other")
    with pytest.raises(ReconError, match="was altered"):
        bundle.write(books.desk, closed.id, path)


@pytest.mark.parametrize(
    ("bill", "is_shared"), [("other/{date}*", False), ("bill/{date}*", True), ("bill/{date}.csv", True)]
)
def test_nobody_gets_a_file_that_another_merchant_has_rows_in(books, tmp_path, bill, is_shared):
    with (books.shop.root / "recon.toml").open("a") as config:
        config.write(OTHER.format(bill=bill))
    books.configure()
    (books.shop.root / "inbox/other").mkdir()
    books.shop.file("other").write_text("id,amount\n")
    books.deliver(1, [pay("A")], [pay("A")])
    closed, path = books.close(keys=[SCOPE]), tmp_path / "bundle.zip"
    with pytest.raises(NotAllowedError, match="role operator"):
        bundle.write(Desk(books.desk.run, books.hire("viewer", "viewer")), closed.id, path)
    limited = Desk(books.desk.run, books.hire("limited", "operator", ("acme",)))
    if is_shared:
        with pytest.raises(NotAllowedError, match="does not see"):
            bundle.write(limited, closed.id, path)
    else:
        bundle.write(limited, closed.id, path)
    assert path.exists() != is_shared


def test_nobody_gets_another_merchants_record_through_a_carried_ticket(books, tmp_path):
    with (books.shop.root / "recon.toml").open("a") as config:
        config.write(OTHER.format(bill="theirs/{date}*"))
    books.configure()
    for side, rows in (("theirs", []), ("other", [pay("A", id="THEIR-RECORD")])):
        (books.shop.root / "inbox" / side).mkdir()
        books.shop.write(side, rows)
    books.deliver(1, [pay("A")], [])
    books.deliver(2, [], [])
    limited = Desk(books.desk.run, books.hire("limited", "operator", ("acme",)))
    for on in (1, 2):
        with pytest.raises(NotAllowedError, match="does not see"):
            bundle.write(limited, books.close(on, on, [SCOPE]).id, tmp_path / "bundle.zip")
