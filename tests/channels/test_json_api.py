import json
import tomllib
from datetime import date, timedelta

import pytest

from recon.model.errors import NotArrivedError, RefusedError, UnreachableError, UsageError
from recon.model.window import Window
from tests.channels.calling import WINDOW, at, pages, records
from tests.channels.fakes import Answer, FakeDouyin, Scripted
from tests.channels.fakes.douyin import ACCOUNT
from tests.test_docs import blocks

BY_CURSOR = {"params": {"day": "{date}", "after": "{cursor}"}, "cursor": "next"}
BY_PAGE = {"params": {"day": "{date}", "page": "{page}"}, "first_page": 1}


@pytest.fixture
def scripted(serve, client):
    def make(*replies, **keys):
        fake = serve(Scripted(*replies))
        table = {"api": "json", "base_url": fake.url, "url": "/rows", "records": "rows", "key": "id"}
        return fake, client(table | {"time": False, "params": {"from": "{start}", "to": "{end}"}}, **keys)

    return make


def rows(*ids, **others):
    return {"rows": [{"id": each} for each in ids], **others}


def manuals_douyin_source(fake, example):
    text = blocks("apis", "toml")[example].replace("https://open.douyin.com", fake.url)
    return tomllib.loads(text)["scope"]["sources"]["bill"]


@pytest.mark.parametrize(("example", "field", "total"), [(-2, "order_id", None), (-1, "certificate_id", 5)])
def test_the_manuals_douyin_examples_fetch_exactly_the_day(serve, client, example, field, total):
    douyin = serve(FakeDouyin(page_rows=2))
    for seconds in (-1, 0, 1, 2, 3, 86_399, 86_400):
        douyin.verify(str(seconds), 100, at(seconds))
    source = manuals_douyin_source(douyin, example)
    fetched = pages(api := client(source, account=ACCOUNT))
    assert [row[field] for row in records(api, fetched)] == ["0", "1", "2", "3", "86399"]
    assert [page.total for page in fetched] == [None, None, total]
    assert records(api, pages(client(source, account=ACCOUNT), fetched[0].next_cursor))[0][field] == "2"


def test_a_failure_under_http_200_is_refused_in_the_apis_words(serve, client, monkeypatch, reported):
    douyin = serve(FakeDouyin())
    monkeypatch.setenv("DOUYIN_TOKEN", "clt.stale")
    with pytest.raises(RefusedError, match=r"extra\.error_code is 2190002 access_token无效") as refusal:
        pages(client(douyin))
    assert "clt.stale" not in reported(refusal.value)


@pytest.mark.parametrize(
    ("keys", "replies", "asked"),
    [
        (BY_PAGE, [rows(1, 2), rows(3), rows()], ["1", "2", "3"]),
        (BY_PAGE | {"first_page": 0, "total": "n"}, [rows(1, 2, n=3), rows(3, n="3")], ["0", "1"]),
        (BY_PAGE | {"has_more": "more"}, [rows(more=1), rows(1, 2, 3, more=False)], ["1", "2"]),
        (BY_CURSOR, [rows(1, next="a"), rows(next=0), rows(2, 3, next=None)], [None, "a", "0"]),
        (BY_CURSOR, [rows(1, 2, 3, next="a"), rows(next="a")], [None, "a"]),
        (BY_CURSOR | {"last_page_omits_cursor": True}, [rows(1, next="a&b"), rows(2, 3)], [None, "a&b"]),
        (BY_CURSOR | {"cursor": None, "record_cursor": "id"}, [rows(1, 2, 3), rows()], [None, "3"]),
        ({"records": ""}, [rows(1, 2, 3)["rows"]], [None]),
    ],
)
def test_paging_goes_on_until_the_api_shows_that_it_has_ended(scripted, keys, replies, asked):
    fake, api = scripted(*replies, **keys)
    assert [row["id"] for row in records(api)] == [1, 2, 3]
    assert [seen.query.get("page", seen.query.get("after")) for seen in fake.pages] == asked


@pytest.mark.parametrize(
    ("keys", "reply", "cause"),
    [
        ({}, {"error": "no"}, 'records = "rows"'),
        ({}, {"rows": None}, 'records = "rows"'),
        ({}, {"rows": [1]}, 'records = "rows"'),
        ({"total": "n"}, {"n": 0}, 'records = "rows"'),
        ({}, rows(None), 'key = "id"'),
        ({"total": "n"}, rows(1, n=-1), 'total = "n"'),
        ({"has_more": "more"}, rows(1), 'has_more = "more"'),
        ({"has_more": "more"}, rows(1, more=True), "no way to ask"),
        ({"time": "at"}, rows(1), 'time = "at"'),
        ({"success": {"ok": True}}, rows(1), "ok is absent"),
        (BY_CURSOR, rows(1), 'cursor = "next"'),
        (BY_CURSOR | {"has_more": "more"}, rows(1, more=True, next=""), "no way to ask"),
        (BY_CURSOR | {"cursor": None, "record_cursor": "c"}, rows(1), 'record_cursor = "c"'),
    ],
)
def test_a_reply_without_what_was_described_never_ends_a_day(scripted, keys, reply, cause):
    with pytest.raises(RefusedError, match=cause):
        pages(scripted(reply, **keys)[1])


def test_a_null_list_is_empty_when_the_reply_counts_no_rows(scripted):
    assert records(scripted({"rows": None, "n": 0}, total="n")[1]) == []


def test_numbers_keep_every_digit(scripted):
    _, api = scripted(
        Answer(b'{"rows":[{"id":7091478021421631519,"a":{"b":0.10,"c":90071992547409.93},"d":7}]}')
    )
    assert records(api) == [
        {"id": "7091478021421631519", "a": {"b": "0.10", "c": "90071992547409.93"}, "d": 7}
    ]


def test_records_of_other_days_are_left_out_in_any_spelling_of_time(scripted):
    end = int(WINDOW.end.timestamp())
    times = [end - 1, end * 1000 - 1, "2026-12-01 23:59:59", "2026-11-30T16:00:00Z"]
    times += [end, end * 1000, "2026-12-02", "2026-12-01T16:00:00Z"]
    _, api = scripted({"rows": [{"id": time} for time in times]}, time="id")
    assert [row["id"] for row in records(api)] == times[:4]


def test_a_repeated_page_of_other_days_rows_does_not_make_up_for_a_skipped_one(scripted):
    others, last = rows("2026-12-02", n=3), rows("2026-12-01 09:00", n=3)
    params = {"from": "{start}", "to": "{end}", "page": "{page}"}
    _, api = scripted(others, others, last, params=params, first_page=1, time="id", total="n")
    with pytest.raises(UnreachableError, match="sent before"):
        pages(api)


def test_a_posted_body_names_a_day_of_25_hours_and_keeps_its_types(scripted):
    body = {
        "range": ["{start}", "{end}", "{last}"],
        "ms": "{last:unix_ms}",
        "day": "d{date:%Y%m%d}",
        "p": "{page}",
    }
    fake, api = scripted(
        rows(), params={}, body=body, first_page=1, url="/shops/{sub_account}", sub_account="a/b"
    )
    api.page(Window(date(2026, 10, 25), "Europe/Berlin"), None)
    [seen] = fake.pages
    times = ["2026-10-25T00:00:00+02:00", "2026-10-26T00:00:00+01:00", "2026-10-25T23:59:59+01:00"]
    assert (seen.method, seen.path) == ("POST", "/shops/a%2Fb")
    assert json.loads(seen.body) == {"range": times, "ms": 1_792_969_199_999, "day": "d20261025", "p": 1}


def test_a_stored_page_holds_no_secret(scripted, monkeypatch):
    monkeypatch.setenv("KEY", key := "key/0123456789")
    reply = {"rows": [{"id": 1, "client_secret": "hush"}], "accessToken": "hush", "echo": f"Bearer {key}"}
    fake, api = scripted(reply, key_env="KEY")
    assert json.loads(api.page(WINDOW, None).body) == {"rows": [{"id": 1}], "echo": "Bearer [hidden]"}
    assert fake.pages[0].headers["Authorization"] == f"Bearer {key}"


def test_an_id_that_happens_to_hold_a_short_key_is_not_changed(scripted, monkeypatch):
    monkeypatch.setenv("KEY", "test")
    assert records(scripted(rows("test-1"), key_env="KEY")[1]) == [{"id": "test-1"}]


def test_a_link_to_a_next_page_is_never_followed(scripted, serve):
    other = serve(Scripted(rows()))
    _, api = scripted(rows(1, next=other.url), rows(next=None), **BY_CURSOR)
    assert (len(pages(api)), other.requests) == (2, [])


def test_a_sub_merchant_must_show_in_the_request(scripted, monkeypatch):
    with pytest.raises(UsageError, match="must name the sub-merchant"):
        scripted(rows(), sub_account="7")
    with pytest.raises(UsageError, match="scope has no sub_account"):
        scripted(rows(), url="/{sub_account}")
    monkeypatch.setenv("THEIRS", "their-token")
    fake, api = scripted(rows(), sub_account="7", token_env="THEIRS", auth_scheme="Token")
    pages(api)
    assert fake.pages[0].headers["Authorization"] == "Token their-token"


def test_a_day_waits_for_the_apis_delay(scripted):
    now = WINDOW.end + timedelta(hours=1)
    scripted(rows(), now=now, delay_seconds=3600)[1].check_ready(WINDOW)
    with pytest.raises(NotArrivedError, match="2026-12-01 18:00 UTC"):
        scripted(rows(), now=now, delay_seconds=7200)[1].check_ready(WINDOW)
