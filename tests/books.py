"""A workspace of one scope of any matcher, whose sources are CSV files named after them."""

from tests.shop import Shop, day, toml

HEADERS = {
    "events": "id,kind,order_id,amount",
    "vouchers": "id,ref_id,kind,order_id,amount",
    "general": "subject,closing",
    "balances": "account,subject,opening,closing",
    "postings": "id,account,sequence,amount,balance_after",
    "bill": "channel_txn_id,order_id,kind,amount,fee,payout_id",
    "bank": "id,amount,memo",
}
DOCUMENT = "id,ref_id,state,amount"
SOURCES = {
    "internal": ("events", "vouchers"),
    "general_ledger": ("general", "balances"),
    "continuity": ("postings", "balances"),
    "payout": ("bill", "bank"),
    "lifecycle": ("verification", "payment", "settlement"),
}


class Books(Shop):
    def __init__(self, root, matcher, rules="", names=None, **own_sources):
        self.root, self.names = root, names or SOURCES[matcher]
        sources = {name: {"path": f"inbox/{name}/{{date}}.csv"} for name in self.names} | own_sources
        (root / "inbox").mkdir(parents=True, exist_ok=True)
        (root / "recon.toml").write_text(
            f'[[scope]]\nmerchant = "acme"\nchannel = "books"\ncurrency = "CNY"\nmatcher = "{matcher}"\n'
            f'timezone = "Asia/Shanghai"\nstart = {day(1)}\n{rules}\n'
            + "".join(f"[scope.sources.{name}]\n{toml(each, chr(10))}\n" for name, each in sources.items())
        )

    def deliver(self, on, *sources):
        """Each source is a list of lines, or of tuples of cells."""
        for name, rows in zip(self.names, sources, strict=True):
            lines = [row if isinstance(row, str) else ",".join(map(str, row)) for row in rows]
            self.file(name, on).parent.mkdir(exist_ok=True)
            self.file(name, on).write_text("\n".join([HEADERS.get(name, DOCUMENT), *lines, ""]))

    def reconcile(self, *sources, on=1):
        self.deliver(on, *sources)
        return self.run(on)[0]

    def pass_days(self, *numbers):
        for on in numbers:
            self.deliver(on, *[[]] * len(self.names))
        self.run(*numbers)

    def found(self, more=""):
        return self.open(f"category, coalesce(subject_id, order_id), state{more}")
