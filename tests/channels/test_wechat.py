import gzip
from datetime import timedelta
from hashlib import sha1

import pytest

from recon.channels.contract import BillApi, NoActivity
from recon.model.errors import NotArrivedError, RefusedError, UnreachableError, UsageError
from tests.channels.calling import DAY, LATER, WINDOW
from tests.channels.fakes import Answer, FakeWechat, Scripted, signing
from tests.channels.fakes.wechat import KEY_ID

BILL = "\ufeff交易时间,公众账号ID\r\n".encode()


@pytest.fixture
def wechat(serve):
    return serve(FakeWechat())


@pytest.fixture
def api(wechat, client):
    return client(wechat, account=wechat.mchid)


def test_an_unsigned_gzipped_download_comes_with_the_sha1_of_its_content(wechat, api, tmp_path, reported):
    wechat.publish(DAY, BILL)
    offer = api.apply(WINDOW)
    api.download(offer, tmp_path / "bill")
    assert isinstance(api, BillApi)
    assert gzip.decompress((tmp_path / "bill").read_bytes()) == BILL
    assert offer.sha1 == sha1(BILL).hexdigest()
    assert offer.url.split("=")[1] not in reported() + repr(offer)


def test_a_bill_is_not_asked_for_before_ten_in_beijing(wechat, client):
    due = WINDOW.end + timedelta(hours=10)
    with pytest.raises(NotArrivedError, match="2026-12-02 10:00 Beijing"):
        client(wechat, now=due - timedelta(seconds=1), mchid=wechat.mchid).apply(WINDOW)
    assert wechat.requests == []
    assert client(wechat, now=due, mchid=wechat.mchid).apply(WINDOW) == NoActivity()


def test_a_bill_in_the_making_is_waited_for(wechat, api):
    wechat.creating.add(DAY)
    with pytest.raises(NotArrivedError, match="still making"):
        api.apply(WINDOW)


def test_no_statement_is_in_doubt_beyond_the_apis_reach(wechat, client):
    assert "three months" in client(wechat, now=LATER + timedelta(89), mchid=wechat.mchid).apply(WINDOW).doubt


@pytest.mark.parametrize("has_bill", [True, False])
@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("signer", None, "not signed"),
        ("signer", "stranger", f"{KEY_ID}, does not fit"),
        ("signature_tests", 9, "does not fit"),
        ("clock_gap_seconds", -330, "clock"),
        ("clock_gap_seconds", 330, "clock"),
    ],
)
def test_an_unverified_reply_is_neither_a_bill_nor_an_empty_day(wechat, api, has_bill, name, value, cause):
    if has_bill:
        wechat.publish(DAY, BILL)
    setattr(wechat, name, value)
    with pytest.raises(RefusedError, match=cause):
        api.apply(WINDOW)


def test_each_retry_is_signed_anew_and_outlasts_a_signature_test(wechat, api):
    wechat.signature_tests = 1
    wechat.misbehave(429, at=2)
    assert api.apply(WINDOW) == NoActivity()
    assert len({seen.headers["Authorization"] for seen in wechat.pages}) == 3


def test_either_of_two_keys_may_sign_while_one_replaces_the_other(wechat, client, tmp_path):
    (tmp_path / "new.pem").write_bytes(signing.certificate("stranger", 7))
    keys = {"public_key_file": ["wechat_public.pem", "new.pem"], "public_key_id": KEY_ID}
    api = client(wechat, mchid=wechat.mchid, **keys)
    for wechat.signer in ("channel", "stranger"):
        assert api.apply(WINDOW) == NoActivity()
    assert wechat.pages[0].headers["Wechatpay-Serial"] == KEY_ID


def test_a_refusal_gives_wechats_words_without_the_signature(wechat, client, reported):
    with pytest.raises(RefusedError, match="SIGN_ERROR: 签名错误") as refusal:
        client(wechat, mchid="1900000110").apply(WINDOW)
    [seen] = wechat.pages
    assert seen.headers["Authorization"].split('signature="')[1][:30] not in reported(refusal.value)


def test_a_partner_asks_for_the_sub_merchants_own_bill(wechat, client):
    wechat.publish(DAY, b"all")
    wechat.publish(DAY, b"one", sub_mchid="1600000001")
    offer = client(wechat, account=wechat.mchid, sub_account="1600000001").apply(WINDOW)
    assert offer.sha1 == sha1(b"one").hexdigest()


def test_the_fund_flow_is_of_the_chosen_account_and_never_passes_for_a_sub_merchants(wechat, client):
    wechat.publish(DAY, BILL, "fundflow")
    assert client(wechat, mchid=wechat.mchid, bill="fundflow", account_type="FEES").apply(WINDOW).sha1
    assert wechat.pages[0].query["account_type"] == "FEES"
    with pytest.raises(UsageError, match="sub-merchant"):
        client(wechat, mchid=wechat.mchid, bill="fundflow", sub_account="1600000001")


@pytest.mark.parametrize(
    ("sent", "error"),
    [
        (b"<xml><return_code>FAIL</return_code></xml>", RefusedError),
        (b'\xef\xbb\xbf {"code":"SYSTEM_ERROR"}', RefusedError),
        (b"\n<!DOCTYPE html>", RefusedError),
        (b"", RefusedError),
        (Answer({"code": "NO_AUTH"}, 403), RefusedError),
        (Answer(b"Bad Gateway", 502), UnreachableError),
        (Answer(b"half", 200, {"Content-Length": "4, 9", "Not a header": ""}), UnreachableError),
        (None, UnreachableError),
    ],
)
def test_an_error_is_never_left_as_a_bill_nor_shows_the_address(wechat, api, tmp_path, reported, sent, error):
    wechat.publish(DAY, BILL)
    offer = api.apply(WINDOW)
    [token] = wechat.downloads
    wechat.downloads[token] = sent
    with pytest.raises(error) as failure:
        api.download(offer, tmp_path / "bill")
    assert not (tmp_path / "bill").exists()
    assert token not in reported(failure.value)


def test_a_signed_request_goes_to_no_other_host(wechat, api, serve, tmp_path):
    other = serve(Scripted(Answer(BILL)))
    wechat.download_host = other.url
    wechat.publish(DAY, BILL)
    with pytest.raises(RefusedError, match="neither its own nor base_url"):
        api.download(api.apply(WINDOW), tmp_path / "bill")
    assert other.requests == []


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"mchid": None}, "merchant's number"),
        ({"key_file": "absent.pem"}, "absent.pem, which cannot be read"),
        ({"key_file": "wechat_public.pem"}, "does not hold an RSA private key"),
        ({"key_file": "-----BEGIN PRIVATE KEY-----\nMIIE"}, "holds a key where the name"),
        ({"public_key_file": "wechat_merchant.pem"}, "does not hold an RSA public key"),
        ({"public_key_file": "own.pem"}, "your own public key"),
    ],
)
def test_wrong_credentials_are_named_before_any_request(wechat, client, tmp_path, keys, cause):
    (tmp_path / "own.pem").write_bytes(signing.certificate("merchant", 1))
    with pytest.raises(UsageError, match=cause):
        client(wechat, **{"mchid": wechat.mchid} | keys)
