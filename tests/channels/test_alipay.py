import io
import zipfile
from datetime import timedelta
from hashlib import md5

import pytest

from recon.channels.contract import NoActivity
from recon.model.errors import NotArrivedError, RefusedError, UnreachableError, UsageError
from tests.channels.calling import DAY, WINDOW
from tests.channels.fakes import Answer, FakeAlipay, signing

GRANT = "202612BB0123456789abcdef"


def zipped(text):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("bill.csv", text)
    return buffer.getvalue()


BILL = zipped("own")


@pytest.fixture
def alipay(serve):
    return serve(FakeAlipay())


def fetched(api, folder):
    api.download(api.apply(WINDOW), folder / "bill")
    return (folder / "bill").read_bytes()


@pytest.mark.parametrize("bill", ["trade", "account"])
def test_the_bill_is_fetched_by_a_signed_request_and_a_verified_reply(
    alipay, client, tmp_path, reported, bill
):
    alipay.publish(DAY, BILL, bill)
    assert fetched(client(alipay, bill=bill), tmp_path) == BILL
    assert alipay.pages[0].target == "/gateway.do?charset=utf-8"
    assert alipay.requests[1].query["token"] not in reported()


def test_no_bill_means_waiting_before_ten_and_is_in_doubt_after(alipay, client):
    with pytest.raises(NotArrivedError, match="10:00 Beijing"):
        client(alipay, now=WINDOW.end + timedelta(hours=9)).apply(WINDOW)
    assert client(alipay).apply(WINDOW) == NoActivity("isp.bill_not_exist: 账单不存在")


@pytest.mark.parametrize("sub_code", ["BILL_NOT_EXIST", "isv.no_bill_data", "BILL_DATE_BEFORE_REGISTRATION"])
def test_error_names_are_compared_without_prefix_or_case(alipay, client, sub_code):
    alipay.misbehave(alipay.error(sub_code, "无"))
    assert sub_code in client(alipay).apply(WINDOW).doubt


def test_a_day_that_alipay_calls_empty_is_beyond_doubt(alipay, client):
    alipay.misbehave(alipay.signed({"code": "10000", "bill_file_code": "EMPTY_DATA_WITH_BILL_FILE"}))
    alipay.misbehave(alipay.signed({"code": "10000"}), at=2)
    assert client(alipay).apply(WINDOW) == NoActivity()
    with pytest.raises(RefusedError, match="lacks the bill_download_url"):
        client(alipay).apply(WINDOW)


@pytest.mark.parametrize("has_bill", [True, False])
@pytest.mark.parametrize(("signer", "cause"), [(None, "not signed"), ("stranger", "does not fit")])
def test_an_unverified_reply_is_neither_a_bill_nor_an_empty_day(alipay, client, has_bill, signer, cause):
    if has_bill:
        alipay.publish(DAY, BILL)
    alipay.signer = signer
    with pytest.raises(RefusedError, match=cause):
        client(alipay).apply(WINDOW)


def test_a_busy_gateway_is_asked_again_and_a_throttled_one_later(alipay, client, pauses):
    alipay.misbehave(alipay.error("isp.unknow-error", "系统繁忙", "20000"))
    alipay.misbehave(alipay.error("USER_RATE_LIMIT", "限流"), at=2)
    alipay.misbehave(Answer(b"<html>"), at=3)
    assert client(alipay).apply(WINDOW).doubt
    assert pauses[0] < 1 < 4 <= pauses[1]


def test_an_unsigned_error_in_gbk_still_names_its_cause(alipay, client):
    error = '{"error_response":{"code":"40002","sub_code":"isv.invalid-app-id","sub_msg":"无效的AppID参数"}}'
    alipay.misbehave(Answer(error.encode("gbk")))
    with pytest.raises(RefusedError, match="invalid-app-id") as refusal:
        client(alipay).apply(WINDOW)
    assert str(refusal.value).isprintable()


def test_a_sub_merchants_bill_needs_its_grant(alipay, client, tmp_path, monkeypatch):
    monkeypatch.setenv("GRANT", GRANT)
    alipay.publish(DAY, BILL)
    alipay.publish(DAY, theirs := zipped("theirs"), token=GRANT)
    assert fetched(client(alipay, sub_account="2088001", token_env="GRANT"), tmp_path) == theirs
    with pytest.raises(UsageError, match="app_auth_token"):
        client(alipay, sub_account="2088001")


def test_the_grant_is_hidden_when_the_gateway_repeats_the_request(
    alipay, client, tmp_path, monkeypatch, reported
):
    monkeypatch.setenv("GRANT", GRANT)
    (tmp_path / "other.pem").write_bytes(signing.private_bytes("stranger"))
    with pytest.raises(RefusedError, match=r"invalid-signature.*app_auth_token=\[hidden\]") as refusal:
        client(alipay, token_env="GRANT", key_file="other.pem").apply(WINDOW)
    assert GRANT not in reported(refusal.value)


def test_certificate_mode_names_the_certificates(alipay, client, tmp_path):
    (tmp_path / "app.crt").write_bytes(signing.certificate("merchant", 11))
    (tmp_path / "alipay.crt").write_bytes(signing.certificate("channel", 12))
    (tmp_path / "root.crt").write_bytes(
        signing.certificate("stranger", 13) + signing.certificate("stranger", 14)
    )
    files = {"app_cert_file": "app.crt", "root_cert_file": "root.crt", "public_key_file": "alipay.crt"}
    assert client(alipay, **files).apply(WINDOW).doubt
    own, *roots = (md5(f"CN=Test Root,O=Test,C=CN{serial}".encode()).hexdigest() for serial in (11, 13, 14))
    form = alipay.pages[0].form
    assert (form["app_cert_sn"], form["alipay_root_cert_sn"]) == (own, "_".join(roots))


def test_a_plain_http_address_is_offered_as_https(alipay, client):
    alipay.publish(DAY, BILL)
    alipay.download_host = "http://bills.example:80"
    assert client(alipay).apply(WINDOW).url.startswith("https://bills.example/downloadBillFile.resource?")


@pytest.mark.parametrize(
    ("sent", "error"),
    [
        (Answer(b"<html>Forbidden</html>", 403), UnreachableError),
        ("<html>链接已过期</html>".encode("gbk"), UnreachableError),
        (BILL[:-9], UnreachableError),
        (b"<html>Sign in</html>", RefusedError),
        (b'{"stat":"fail"}', RefusedError),
        (b"", RefusedError),
    ],
)
def test_only_a_whole_zip_is_left_as_a_bill(alipay, client, tmp_path, sent, error):
    alipay.publish(DAY, sent)
    with pytest.raises(error):
        fetched(client(alipay), tmp_path)
    assert not (tmp_path / "bill").exists()
