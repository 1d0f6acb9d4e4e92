"""The manual's examples run, and its reference tables name what the code has."""

import re
from pathlib import Path

from recon.model.scope import Scope
from recon.model.source import FileSource
from recon.store.workspace import Workspace
from tests.shop import pay
from tests.store.test_views import VIEWS

DOCS = Path(__file__).parents[1] / "docs"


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
    assert described == {*Scope.model_fields, *FileSource.model_fields}


def test_the_example_queries_find_rows_and_every_column_is_described(shop):
    shop.reconcile([pay("B")], [pay("A")], on=1)
    shop.reconcile([pay("A")], [], on=2)
    assert [bool(shop.sql(query)) for query in blocks("views", "sql")] == [True] * 3
    for view in VIEWS:
        [line] = [line for line in page("views").splitlines() if line.startswith(f"| `{view}`")]
        columns = {name for name, *_ in shop.sql(f"describe {view}")[4:] if not name.endswith("_major")}
        inherited = {name for name, *_ in shop.sql("describe entries")} if view == "outcomes" else set()
        assert set(re.findall(r"`(\w+)`", line.split("|")[3])) - {"entries"} == columns - inherited
