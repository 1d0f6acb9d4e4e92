"""The manual's examples run, and its reference tables name what the code has."""

import re
from pathlib import Path

import pytest

from recon.model.desk_settings import Actions, Alerts
from recon.model.dialect import Dialect
from recon.model.scope import Scope
from recon.model.source import FileSource, Login, SqlSource
from recon.model.ticket import TRANSITIONS
from recon.store.workspace import Workspace
from tests.shop import pay
from tests.store.test_views import VIEWS

DOCS = Path(__file__).parents[1] / "docs"
LOGIN = Login.model_fields.keys() - Dialect.model_fields.keys()


def page(name):
    return (DOCS / f"{name}.md").read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def test_the_example_configuration_is_valid_and_every_key_is_described(tmp_path):
    [example] = blocks("configuration", "toml")
    (tmp_path / "recon.toml").write_text(example)
    assert list(Workspace.open(tmp_path).scopes) == ["acme/wechat/CNY"]
    described = {
        key
        for line in page("configuration").splitlines()
        if line.startswith("| `")
        for key in re.findall(r"`(\w+)`", line.split("|")[1])
    }
    assert described == {"merchants", *Scope.model_fields, *FileSource.model_fields} - LOGIN
    for key in {*LOGIN, *SqlSource.model_fields} - set(Dialect.model_fields):
        assert f"| `{key}` |" in page("transports")


def test_the_platform_example_is_valid(tmp_path):
    (tmp_path / "recon.toml").write_text(blocks("platforms", "toml")[0])
    assert [scope.merchant for scope in Workspace.open(tmp_path).select([])] == [
        "north",
        "south",
        "_unclaimed",
    ]


@pytest.mark.parametrize(("name", "table"), [("actions", Actions), ("alerts", Alerts)])
def test_the_desks_examples_are_valid_and_their_keys_described(shop, name, table):
    with (shop.root / "recon.toml").open("a") as config:
        config.write(blocks(name, "toml")[0])
    assert table in (type(shop.workspace.select([])[0].actions), type(shop.workspace.alerts))
    assert [key for key in table.model_fields if f"`{key}`" not in page(name)] == []


def test_the_consoles_example_is_valid_and_its_keys_described(shop):
    with (shop.root / "recon.toml").open("a") as config:
        config.write(blocks("console", "toml")[0])
    console = shop.workspace.console
    assert [key for key, _ in (*console, *console.oidc) if f"`{key}`" not in page("console")] == []


def test_the_manuals_ticket_states_are_the_transition_table():
    for state, onward in TRANSITIONS.items():
        [line] = re.findall(rf"(?m)^\| `{state}` \|.*\|(.*)\|$", page("desk"))
        assert set(re.findall(r"`(\w+)`", line)) - {"reopen"} == set(onward)


def test_every_link_leads_to_a_page_and_its_heading():
    for path in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
            text = (path.parent / target if target else path).read_text("utf-8", "replace")
            headings = (re.sub(r"[^\w -]", "", line).lower() for line in re.findall(r"(?m)^#+ (.*)", text))
            assert not anchor or anchor in (heading.replace(" ", "-") for heading in headings), (path, anchor)


def test_the_example_queries_find_rows_and_every_column_is_described(shop):
    shop.reconcile([pay("B")], [pay("A")], on=1)
    shop.reconcile([pay("A")], [], on=2)
    assert [bool(shop.sql(query)) for query in blocks("views", "sql")] == [True] * 3
    for view in VIEWS:
        [line] = [line for line in page("views").splitlines() if line.startswith(f"| `{view}`")]
        columns = {name for name, *_ in shop.sql(f"describe {view}")[4:] if not name.endswith("_major")}
        inherited = {name for name, *_ in shop.sql("describe entries")} if view == "outcomes" else set()
        assert set(re.findall(r"`(\w+)`", line.split("|")[3])) - {"entries"} == columns - inherited
