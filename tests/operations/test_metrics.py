"""What Prometheus is told, and that the example rules and the manual speak of just that."""

import re
from datetime import timedelta
from pathlib import Path
from typing import get_args

from prometheus_client.parser import text_string_to_metric_families

from recon.desk.desk import Desk
from recon.model.desk_settings import Health
from recon.model.oversight import AlertType
from recon.pipeline import health
from recon.pipeline.reconcile import reconcile
from recon.store.run import Run
from recon.store.runs import DECISION
from recon.web import metrics
from tests.channels.fakes import FakeStripe
from tests.channels.fakes.server import Answer
from tests.desk.office import PAID, UNPAID
from tests.shop import SCOPE, day, noon, pay
from tests.test_docs import blocks, page

RULES = (Path(__file__).parents[2] / "deploy" / "alerts.yml").read_text()


def families(desk):
    return list(text_string_to_metric_families(metrics.render(desk).decode()))


def scrape(desk):
    """By the metric's name and its labels other than the scope."""
    return {
        " ".join([name[6:], *(labels[key] for key in labels.keys() - metrics.SCOPE)]): value
        for family in families(desk)
        for name, labels, value, *_ in family.samples
    }


def test_the_figures_are_those_of_the_store_and_of_the_users_merchants_alone(office):
    office.enable()
    office.reconcile([PAID, pay("B"), pay("C"), pay("D")], [UNPAID, pay("B"), pay("C"), pay("D")])
    office.endpoint.misbehave(500)
    office.pager.answers = [Answer({}, 503)]
    office.work()
    office.now += timedelta(days=1, hours=3)
    expected = {
        "completeness_ratio": 0.5,
        "late_bills": 1,
        "difference_ratio": 0.25,
        "differences": 1,
        "difference_age_seconds": 39 * 3600,
        "actions sent": 1,
        "actions stuck": 0,
        "tickets processing": 1,
        "heartbeat_age_seconds desk": 27 * 3600,
        "check_failing late_bill": 1,
        "check_failing stuck_stage": 0,
    }
    own, other = (Desk(office.desk.run, office.clerk.but(merchants=(name,))) for name in ("acme", "other"))
    for desk in office.desk, own:
        assert expected.items() <= scrape(desk).items()
    waiting = [scrape(desk)["undelivered_messages webhook"] > 0 for desk in (office.desk, own)]
    assert waiting == [True, False]
    assert (b"acme" in metrics.render(other), scrape(other)["check_failing late_bill"]) == (False, 0)


def test_a_checkpoint_ages_until_its_reading_ends_and_then_the_run_is_timed(office, serve):
    api = serve(FakeStripe(page_rows=1))
    for order in "ABC":
        api.charge(order, 1000, noon(1), "cny")
    office.configure(bill_source=api.source() | {"requests_per_second": 1e6}, account="")
    office.shop.write("local", [])
    api.misbehave(500, at=2, times=4)
    office.shop.run(1, clock=office.clock)
    office.now += timedelta(seconds=90)
    assert scrape(office.desk)["checkpoint_age_seconds"] == 90
    with Run.start(office.shop.workspace, "test", office.clock) as run:
        reconcile(run, [(run.workspace.scopes[SCOPE], [day(1)])])
        office.now += timedelta(seconds=7)
    # A decision changes the day last, in a run that matches nothing.
    with (
        Run.start(office.shop.workspace, f"{DECISION}clerk", office.clock) as run,
        Desk(run).change() as journal,
    ):
        run.mark_dirty(journal.connection, SCOPE, [day(1)])
    assert [scrape(office.desk)[name] for name in ("checkpoint_age_seconds", "run_seconds")] == [0, 7]


def test_the_example_rules_name_only_what_is_served(office):
    served = {family.name: family.samples for family in families(office.desk)}
    rules = RULES.split("- alert: ")[2:]
    for rule in rules:
        names = re.findall(r"recon_\w+", rule)
        labels = [sample.labels for name in names for sample in served[name]]
        assert set(re.findall(r"\$labels\.(\w+)", rule)) <= labels[0].keys()
        for states in re.findall(r'state=~?"(.*?)"', rule):
            assert set(states.split("|")) <= {each["state"] for each in labels}
    assert rules


def test_the_manual_has_a_row_for_every_check_setting_metric_rule_and_alert(office):
    names = [
        *(check.name for check in health.visit(office.shop.workspace, office.clock)),
        *Health.model_fields,
        *(family.name for family in families(office.desk)),
        *re.findall(r"alert: (\w+)", RULES),
        *get_args(AlertType),
    ]
    heads = " ".join(re.findall(r"(?m)^\|([^|]*)\|", page("operations")))
    assert [name for name in names if f"`{name}`" not in heads] == []
    with (office.shop.configure().root / "recon.toml").open("a") as config:
        config.write(blocks("operations", "toml")[0])
    assert office.shop.workspace.alerts.health.ping_env
