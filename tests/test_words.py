"""Whatever Recon says in English, it can say in Chinese."""

import ast
import re
from collections import defaultdict
from pathlib import Path
from typing import get_args

import pytest
from babel.messages.extract import extract_from_file

import recon
from recon import words
from recon.desk.steps import ROOT_CAUSES
from recon.model import action, day, kinds, layout
from recon.words.names import LABELS
from recon.words.sentences import Template
from tests.shop import pay, wechat_bill

PACKAGE = Path(recon.__file__).parent
EN, ZH = words.of("en"), words.of("zh")
REFUSALS = "NotAllowedError", "UsageError", "NotFoundError", "RoleError", "BusyError"
VOCABULARIES = {
    "category": get_args(kinds.Category),
    "kind": kinds.KINDS,
    "status": kinds.STATUSES,
    "day": (*get_args(day.DayStatus), "closed", "late"),
    "verdict": get_args(day.Verdict),
    "ticket": get_args(kinds.TicketState),
    "action": get_args(kinds.ActionName),
    "action_state": get_args(action.State),
    "role": kinds.ROLES,
    "side": [name for sources in layout.SOURCES.values() for name in sources],
    "matcher": get_args(layout.Matcher),
    "cause": ROOT_CAUSES.values(),
}


def is_chinese(text):
    return bool(re.search("[\u4e00-\u9fff]", text))


def messages(*, of_sentences=False):
    catalogs = words.catalogs("zh").items()
    return [m for name, own in catalogs for m in own if m.id and (name == words.SENTENCES) == of_sentences]


def first(text):
    return text if isinstance(text, str) else text[0]


def test_every_code_has_a_label_in_both_languages_and_every_category_a_meaning():
    assert [(s, code) for s, codes in VOCABULARIES.items() for code in codes if code not in LABELS[s]] == []
    assert [
        (s, code) for s, codes in LABELS.items() for code in codes if not is_chinese(ZH.name(code, s))
    ] == []
    assert [c for c in VOCABULARIES["category"] if not (EN.explain(c) and is_chinese(ZH.explain(c)))] == []
    assert (ZH.name("closed", "day"), ZH.name("closed", "ticket")) == ("已关账", "已关闭")
    assert (ZH.name("my_own_cause"), ZH.explain("missing_invoice"), EN.name(None)) == ("my own cause", "", "")


def test_every_string_of_a_template_or_a_report_has_its_chinese():
    known = {(message.context, first(message.id)) for message in messages() if first(message.string)}
    own = [
        PACKAGE / "reports" / f"{name}.py"
        for name in ("period", "period_tables", "difference_tables", "wording")
    ]
    wanted = {("report", text) for path in own for _, text, *_ in extract_from_file("python", path)}
    for path in PACKAGE.glob("**/templates/**/*.html"):
        found = extract_from_file("jinja2", path, options={"trimmed": "true", "silent": "false"})
        wanted |= {(context, first(text)) for _, text, _, context in found}
    for path in PACKAGE.glob("web/console/*.py"):
        wanted |= {(None, text) for _, text, *_ in extract_from_file("python", path, {"say": (1,)})}
    assert len(wanted) > 300
    assert sorted(wanted - known, key=str) == []


def test_a_translation_has_no_value_that_its_original_lacks_and_no_rival_in_another_file():
    rivals = defaultdict(set)
    for message in messages():
        rivals[message.context, first(message.id)].add(first(message.string))
        named, used = (set(re.findall(r"%\(\w+\)", str(text))) for text in (message.id, message.string))
        assert used <= named, message.id
    assert {text: said for text, said in rivals.items() if len(said) > 1} == {}


def test_every_template_of_a_sentence_keeps_its_values_and_is_the_one_that_takes_its_message():
    for message in messages(of_sentences=True):
        names = Template.of(message.id, "").names
        assert sorted(names) == sorted(re.findall(r"\{(\w+)\}", message.string)), message.id
        given = {n: next(iter(LABELS[n])) if n in LABELS else f"<{n}>" for n in names}
        said = {n: ZH.name(code, n) if n in LABELS else code for n, code in given.items()}
        given |= dict.fromkeys(("why", "more"), "give a reason")
        said |= dict.fromkeys(("why", "more"), "请填写原因")
        assert ZH.sentence(message.id.format_map(given)) == message.string.format_map(said)


def test_every_refusal_of_the_desk_has_a_template():
    def wording(node):
        parts = node.values if isinstance(node, ast.JoinedStr) else [node]
        return "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)

    known = [re.sub(r"\{\w+\}", "{}", message.id) for message in messages(of_sentences=True)]
    refusals = [
        wording(node.args[0])
        for path in (
            *PACKAGE.glob("desk/*.py"),
            *PACKAGE.glob("web/console/*.py"),
            PACKAGE / "pipeline/uploads.py",
        )
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in REFUSALS
    ]
    assert len(refusals) > 30
    # A message may be put together from several values, where its template has one or none.
    lacking = [
        text for text in refusals if not any(all(map(k.__contains__, text.split("{}"))) for k in known)
    ]
    assert lacking == []


def test_the_reasons_of_real_days_are_translated_through_their_nesting(wechat_shop):
    wechat_shop.file("bill", 1).write_text(wechat_bill([pay("A")]).split("总交易单数")[0], "utf-8")
    wechat_shop.write("local", [pay("A", amount="ten")])
    broken, absent = wechat_shop.run(1, 2)
    assert re.fullmatch(
        r"渠道账单：inbox/bill/2026-12-01.csv.*：账单末尾没有汇总行（总交易单数…）；文件被截断，请重新获取；"
        r"本地流水：inbox/local/2026-12-01.csv 第 2 行：amount 为“ten”，此处应为该行币种的金额，如 12.50",
        ZH.sentence(broken.reason),
    )
    assert ZH.sentence(absent.reason).count("匹配的文件") == 2
    assert EN.sentence(broken.reason) == broken.reason


@pytest.mark.parametrize(
    "text",
    [
        "to be checked, then booked; note: {x}",
        "for the bank",
        "a; b, " * 200_000,
        "x: " * 300_000,
        ", line 1" * 100_000,
    ],
    ids=len,
)
def test_what_no_template_knows_stays_as_it_is_however_long(text):
    assert ZH.sentence(text) == text


def test_templates_escape_values_and_show_money_exactly():
    source = '{{ _("Hello %(n)s", n="<b>") }} {{ low|money("KWD") }} {{ none|money("CNY") }}{{ 1234|number }}'
    page = words.environment("recon.reports", "zh").from_string(source).render(low=-(2**63))
    assert page == "Hello &lt;b&gt; -9,223,372,036,854,775.808 1,234"
