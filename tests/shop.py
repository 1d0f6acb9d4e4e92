"""A workspace for a test: write a day's files, run it, and ask the views."""

import csv
import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

from recon.pipeline.reconcile import reconcile
from recon.store import duck, views
from recon.store.control import Control
from recon.store.run import Run, utc_now
from recon.store.workspace import Workspace

SCOPE = "acme/wechat/CNY"
ACCOUNT = "1900000109"
COLUMNS = [
    "id",
    "kind",
    "order_id",
    "refund_id",
    "channel_txn_id",
    "alias_id",
    "status",
    "amount",
    "fee",
    "currency",
    "order_amount",
    "occurred_at",
]

CONFIG = """
[[scope]]
{merchant}
channel = "wechat"
currency = {currency}
{account}
timezone = "{timezone}"
start = {start}
{rules}
[scope.sources.bill]
{bill_source}
{bill}
[scope.sources.local]
{local_source}
{local}
"""

ALL = (
    "交易时间,公众账号ID,商户号,特约商户号,设备号,微信订单号,商户订单号,用户标识,交易类型,"
    "交易状态,付款银行,货币种类,"
    "应结订单金额,代金券金额,微信退款单号,商户退款单号,退款金额,充值券退款金额,退款类型,"
    "退款状态,商品名称,商户数据包,"
    "手续费,费率,订单金额,申请退款金额,费率备注"
)
SUMMARY = "总交易单数,应结订单总金额,退款总金额,充值券退款总金额,手续费总金额,订单总金额,申请退款总金额"
_SUMMED = {
    "应结订单总金额": "应结订单金额",
    "总交易额": "总金额",
    "退款总金额": "退款金额",
    "总退款金额": "退款金额",
    "手续费总金额": "手续费",
    "订单总金额": "订单金额",
    "申请退款总金额": "申请退款金额",
}


def day(number):
    return date(2026, 11, 30) + timedelta(number)


def toml(table, separator=", "):
    def spelt(value):
        if isinstance(value, list):
            return f"[{', '.join(map(spelt, value))}]"
        return f"{{ {toml(value)} }}" if isinstance(value, dict) else json.dumps(value, ensure_ascii=False)

    return separator.join(f"{json.dumps(key)} = {spelt(value)}" for key, value in table.items())


def noon(number):
    return datetime.combine(day(number), time(12), ZoneInfo("Asia/Shanghai"))


def pay(txn, order=None, amount="10.00", **fields):
    """A row for either side. Its order and its local id follow from the channel's id unless given."""
    row = {"id": txn and f"L-{txn}", "kind": "payment", "order_id": order or (txn and f"O-{txn}")}
    return row | {"channel_txn_id": txn, "status": "succeeded", "amount": amount, "currency": "CNY"} | fields


def refund(txn, order, refund_id, amount="10.00", **fields):
    return pay(txn, order, amount, kind="refund", refund_id=refund_id, **fields)


def wechat_bill(rows, on=1, header=ALL, summary=SUMMARY):
    """A bill's text. A row's keys that are WeChat's own column names override the cells."""
    details = []
    for row in rows:
        is_refund = row["kind"] == "refund"
        paid, refunded = ("0.00", row["amount"]) if is_refund else (row["amount"], "0.00")
        cells = {
            "交易时间": row.get("occurred_at", f"{day(on)} 12:00:00"),
            "商户号": ACCOUNT,
            "微信订单号": "4200" if is_refund else row["channel_txn_id"],
            "商户订单号": row["order_id"],
            "交易状态": "REFUND" if is_refund else "SUCCESS",
            "货币种类": row["currency"],
            "微信退款单号": row["channel_txn_id"] if is_refund else "0",
            "商户退款单号": row.get("refund_id") or "0",
            "手续费": row.get("fee", "0.00000"),
            "费率": "0.60%",
        }
        cells |= dict.fromkeys(("应结订单金额", "订单金额", "总金额"), paid)
        cells |= dict.fromkeys(("退款金额", "申请退款金额"), refunded)
        details.append(cells | row)
    names = header.split(",")
    lines = [",".join("`" + d.get(name, "0.00" if "金额" in name else "") for name in names) for d in details]
    totals = [
        len(rows) if name == "总交易单数" else sum(Decimal(d.get(_SUMMED.get(name), 0)) for d in details)
        for name in summary.split(",")
    ]
    return "\ufeff" + "\r\n".join([header, *lines, summary, ",".join(f"`{total}" for total in totals), ""])


class Shop:
    def __init__(self, root, **settings):
        self.root = root
        for side in ("bill", "local"):
            (root / "inbox" / side).mkdir(parents=True)
        self.configure(**settings)

    def configure(self, **settings):
        defaults = {"currency": '"CNY"', "timezone": "Asia/Shanghai", "start": day(1), "bill_format": "table"}
        defaults["account"] = f'account = "{ACCOUNT}"'
        self.settings = defaults | dict.fromkeys(("rules", "bill", "local"), "") | settings
        inboxes = {
            f"{side}_source": {"format": name, "path": f"inbox/{side}/{{date}}*"}
            for side, name in (("bill", self.settings["bill_format"]), ("local", "table"))
        }
        sources = {key: toml(settings.get(key, inbox), "\n") for key, inbox in inboxes.items()}
        config = CONFIG.format(**{"merchant": 'merchant = "acme"'} | self.settings | sources)
        (self.root / "recon.toml").write_text(config, encoding="utf-8")
        return self

    @property
    def text(self):
        return (self.root / "recon.toml").read_text(encoding="utf-8")

    @property
    def workspace(self):
        return Workspace.open(self.root)

    def file(self, side, on=1, suffix=".csv"):
        return self.root / "inbox" / side / f"{day(on)}{suffix}"

    def write(self, side, rows, on=1):
        if side == "bill" and self.settings["bill_format"] == "wechat_trade":
            self.file(side, on).write_bytes(wechat_bill(rows, on).encode())
            return
        with self.file(side, on).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, COLUMNS)
            writer.writeheader()
            writer.writerows(rows)

    def deliver(self, on, bill, local):
        self.write("bill", bill, on)
        self.write("local", local, on)

    def run(self, *numbers, clock=utc_now, **options):
        workspace = self.workspace
        work = [
            (scope, [day(n) for n in numbers or [1] if scope.has(day(n))]) for scope in workspace.select([])
        ]
        with Run.start(workspace, "test", clock) as run:
            return reconcile(run, work, **options)

    def reconcile(self, bill, local, on=1):
        self.deliver(on, bill, local)
        return self.run(on)[0]

    def sql(self, query):
        with views.connect(Control(self.root / "var")) as db:
            return db.execute(query).fetchall()

    def records(self, query):
        with views.connect(Control(self.root / "var")) as db:
            return duck.records(db.execute(query))

    def statuses(self, *numbers, **options):
        return [found.status for found in self.run(*numbers, **options)]

    def open(self, columns="category"):
        rows = self.sql(f"select {columns} from differences where state <> 'cleared' order by all")
        return rows if "," in columns else [value for (value,) in rows]
