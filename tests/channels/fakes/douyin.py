"""Douyin's voucher verifications and settlement ledger, for the configurable JSON source."""

from zoneinfo import ZoneInfo

from tests.channels.fakes.server import Answer, Fake

TOKEN, ACCOUNT = "clt.fake0123456789", "7000000000000000001"
LEDGER = "/goodlife/v1/settle/ledger/query/"
VERIFICATIONS = "/goodlife/v1/fulfilment/certificate/verify_record/query/"


class FakeDouyin(Fake):
    environment = {"DOUYIN_TOKEN": TOKEN}

    def __init__(self, page_rows=50):
        super().__init__()
        self.page_rows = page_rows
        self.vouchers = []

    def source(self, root=None):
        """The ledger."""
        return {
            "api": "json",
            "url": self.url + LEDGER,
            "params": {"account_id": ACCOUNT, "bill_date": "{date}", "cursor": "{cursor}", "size": 50},
            "key_env": "DOUYIN_TOKEN",
            "auth_header": "access-token",
            "success": {"extra.error_code": 0},
            "records": "data.ledger_records",
            "key": "ledger_id",
            "time": False,
            "cursor": "data.cursor",
            "first_cursor": "0",
            "has_more": "data.has_more",
            "statuses": {"succeeded": "1"},
            "amount_unit": "minor",
            "columns": {"channel_txn_id": "ledger_id", "amount": "amount.pay"},
        }

    def verify(self, order_id, fen, at):
        self.vouchers.append((7_091_478_021_421_631_519 + len(self.vouchers), order_id, fen, at))

    def answer(self, seen):
        query = seen.query
        if seen.headers["access-token"] != TOKEN or query["account_id"] != ACCOUNT:
            failure = {
                "error_code": 2190002,
                "description": f"access_token无效 {seen.headers['access-token']}",
            }
            return Answer({"data": failure, "extra": failure})
        matching = [voucher for voucher in self.vouchers if _is_asked_for(voucher[-1], seen)]
        rest = [voucher for voucher in matching if voucher[0] > int(query["cursor"])]
        page = rest[: min(int(query["size"]), self.page_rows)]
        if seen.path == LEDGER:
            data = {"ledger_records": [_ledger_record(*voucher) for voucher in page]}
            data |= {"cursor": str(page[-1][0]) if page else "0", "has_more": len(rest) > len(page)}
        else:
            data = {"records": [_verification(*voucher) for voucher in page], "total": len(matching)}
        return Answer(
            {"data": data | {"error_code": 0}, "extra": {"error_code": 0, "logid": len(self.requests)}}
        )


def _is_asked_for(at, seen):
    if seen.path == LEDGER:
        return str(at.astimezone(ZoneInfo("Asia/Shanghai")).date()) == seen.query["bill_date"]
    return int(seen.query["start_time"]) <= at.timestamp() <= int(seen.query["end_time"])


def _ledger_record(number, order_id, fen, at):
    ids = {"id": str(number), "ledger_id": f"l_{number}", "order_id": order_id}
    return ids | {
        "ledger_time": int(at.timestamp()) + 3600,
        "certificate": {"certificate_id": order_id},
        "status": 1,
        "amount": {"pay": fen, "goods": fen},
    }


def _verification(number, order_id, fen, at):
    ids = {"cursor": str(number), "verify_id": str(number), "certificate_id": order_id}
    return ids | {"verify_time": int(at.timestamp()), "status": 1, "amount": {"pay_amount": fen}}
