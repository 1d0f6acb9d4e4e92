"""The rules of docs/matching.md, on all rows at once, in plain Python. It shares no code with Recon."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import product

SIGNS = {"payment": 1, "refund": -1, "chargeback": -1, "fee": 1}


@dataclass(eq=False)
class Row:
    side: str
    day: int
    kind: str
    id: str | None
    order: str | None
    refund: str | None
    txn: str | None
    status: str
    amount: int
    fee: int | None
    currency: str
    minute: int | None
    alias: str | None = None
    stated: tuple = ()
    """Its channel id as it came, once an alias has been resolved."""

    @property
    def content(self):
        return self.txn, self.order, self.refund, self.status, self.currency, self.amount, self.fee

    @property
    def age(self):
        fields = (
            self.minute,
            self.id,
            self.stated[0] if self.stated else self.txn,
            self.order,
            self.refund,
            self.amount * SIGNS[self.kind],
            self.fee,
        )
        return self.day, *map(nulls_last, fields), self.status, self.currency


@dataclass
class Rules:
    tolerance: int = 0
    minutes: int | None = None
    groups: tuple = ()


@dataclass
class Case:
    rows: list
    how: int | None = None
    finding: str | None = None
    bills: list = field(init=False)

    def __post_init__(self):
        self.bills, self.locals = sides(self.rows)


def nulls_last(value):
    return value is None, value


def sides(rows):
    ordered = sorted(rows, key=lambda row: row.age)
    return [r for r in ordered if r.side == "bill"], [r for r in ordered if r.side == "local"]


def by(rows, key):
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.age):
        if key(row) is not None:
            groups[key(row)].append(row)
    return groups.values()


def differ(a, b):
    return a is not None and b is not None and a != b


def total(rows):
    return sum(row.amount for row in rows)


def outcomes(rows, rules):
    """Each case as (day, kind, finding, pass, bill rows, bill amount, local rows, local amount)."""
    found = []
    for same_kind in by(rows, lambda row: row.kind):
        model = Model(same_kind, rules)
        for case in model.cases:
            first, sign = (case.bills + case.locals)[0], SIGNS[same_kind[0].kind]
            remainder = abs(total(case.bills) - total(case.locals))
            how = 3 if case.how and 0 < remainder <= rules.tolerance else case.how
            sums = (len(case.bills), sign * total(case.bills), len(case.locals), sign * total(case.locals))
            found.append((first.day, first.kind, case.finding or model.judge(case), how, *sums))
    return found


class Model:
    def __init__(self, rows, rules):
        rows = [replace(row) for row in rows]
        self.free, self.rules, self.cases, self.torn = list(rows), rules, [], set()
        for row in rows:
            if row.kind == "fee":
                self.close([row], finding="totalled")
            elif row.side == "bill" and row.status != "succeeded":
                self.close([row], finding="unsettled")
        self.repeats()
        self.by_alias()
        self.by_channel_id()
        for by_refund, succeeded in product([True, False], repeat=2):
            for equal in (lambda r: (r.currency, r.amount, r.fee), lambda r: (r.currency, r.amount), None):
                self.by_order(by_refund, succeeded, equal)
        for key, shape in rules.groups:
            self.by_group(key, shape)
        self.unpaired()

    def close(self, rows, how=None, finding=None):
        self.cases.append(Case(rows, how, finding))
        self.free = [row for row in self.free if row not in rows]

    def far(self, a, b):
        return (
            self.rules.minutes is not None
            and differ(a.minute, b.minute)
            and abs(a.minute - b.minute) > self.rules.minutes
        )

    def repeats(self):
        progress = {"succeeded": 2, "failed": 1, "closed": 1, "pending": 0}
        for versions in by(self.free, lambda row: row.id):
            furthest = max((row.day, progress[row.status]) for row in versions)
            latest = [row for row in versions if (row.day, progress[row.status]) == furthest]
            for same in by(versions, lambda row: row.content):
                current = [row for row in same if row in latest]
                minute = max((row.minute for row in current if row.minute is not None), default=None)
                stands = next((row for row in same if current and row.minute == minute), None)
                for row in same:
                    if row is not stands:
                        self.close([row], finding="repeat" if current else "superseded")

    def by_alias(self):
        bills, records = sides(self.free)
        quoting = [r for r in records if r.txn and any(b.alias == r.txn for b in bills)]
        taken = {r.txn for r in records if r not in quoting}
        quoted = {
            key: [same[0] for same in by([b for b in bills if key in (b.txn, b.alias)], lambda b: b.txn)]
            for key in {r.txn for r in quoting}
        }
        meant = {}
        for number, alike in enumerate((lambda r: r.refund, lambda r: (r.currency, r.amount), lambda r: 0)):
            spent = taken | set(meant.values())
            for key, named in quoted.items():
                left = [b for b in named if b.txn not in spent]
                left += [r for r in quoting if r.txn == key and r not in meant]
                for lot in by(left, lambda r: None if alike(r) is None else (alike(r),)):  # noqa: B023
                    ours, theirs = sides(lot)
                    ours.sort(key=lambda b: b.txn != key)
                    theirs.sort(key=lambda r: r.status != "succeeded")
                    if number < 2 or len(lot) == 2:
                        pairs = zip(ours, theirs, strict=False)
                        meant |= {r: b.txn for b, r in pairs if not differ(b.refund, r.refund)}
        for r in quoting:
            billed = [b.txn for b in quoted[r.txn]]
            only = billed[0] if r.kind == "payment" and len(billed) == 1 else None
            r.stated, r.txn = (r.txn,), meant.get(r, r.txn if r.txn in billed else only)

    def by_channel_id(self):
        def fit(pair):
            b, r = pair
            wrong = (
                b.currency != r.currency,
                b.amount != r.amount,
                differ(b.fee, r.fee),
                differ(b.order, r.order),
            )
            return r.status != "succeeded", *wrong, self.far(b, r), b.age, r.age

        def promise(bill):
            records = [
                r for r in self.free if r.side == "local" and not r.txn and r.order and r.order == bill.order
            ]
            return not any(r.amount == bill.amount for r in records), not records, bill.age

        for claims in by(self.free, lambda row: row.txn):
            bills, records = sides(claims)
            kept = []
            if bills and records:
                kept = list(min(product(bills, records), key=fit))
                self.close(kept, how=1)
            elif bills:
                kept = [min(bills, key=promise)]
            else:
                kept = [
                    same[0]
                    for same in by([r for r in records if r.status == "succeeded"], lambda r: (r.refund,))
                ]
            for row in claims:
                if row not in kept and row.status == "succeeded":
                    self.close(
                        [row], finding="duplicate_channel" if row.side == "bill" else "duplicate_local"
                    )

    def by_order(self, by_refund, succeeded, equal):
        for order in by([row for row in self.free if row not in self.torn], lambda row: row.order):
            bills, records = sides(order)
            records = [r for r in records if (r.status == "succeeded") == succeeded]
            if not by_refund:
                records = [
                    r for r in records if not r.txn and not (r.refund and any(b.refund for b in bills))
                ]
            entrants = [row for row in bills + records if row.refund or not by_refund]
            for lot in by(entrants, lambda r: (by_refund and r.refund, equal and equal(r))):
                ours, theirs = (sorted(half, key=lambda r: nulls_last(r.minute)) for half in sides(lot))
                if ours and theirs and self.interchangeable(ours, theirs, equal):
                    for pair in zip(ours, theirs, strict=False):
                        self.close(list(pair), how=2)
                elif ours and theirs and not equal:
                    self.torn.update(lot)

    def interchangeable(self, ours, theirs, equal):
        fees_count = all(any(row.fee is not None for row in half) for half in (ours, theirs))
        if any(
            len({(r.amount, r.currency, r.status, fees_count and r.fee) for r in half}) > 1
            for half in (ours, theirs)
        ):
            return False
        if fees_count and any(row.fee is None for row in ours + theirs):
            return False
        one_time = all(len({row.minute for row in half} - {None}) <= 1 for half in (ours, theirs))
        return len(ours) == len(theirs) or (equal and (self.rules.minutes is None or one_time))

    def by_group(self, name, shape):
        def key(row):
            usable = row.status == "succeeded" and row.currency == "CNY"
            return (row.order if name == "order_id" else row.txn) if usable else None

        def is_unequal_pair(case):
            off = abs(total(case.bills) - total(case.locals)) > self.rules.tolerance
            return case.how in (1, 2) and off and key(case.rows[0]) == key(case.rows[1])

        loose = [case for case in self.cases if case.finding == "duplicate_local"]
        pairs = [case for case in self.cases if is_unequal_pair(case)]
        unpaired = self.free + [case.rows[0] for case in loose]
        for group in by(unpaired + [row for case in pairs for row in case.rows], key):
            bills, records = sides(group)
            fits = {"1:N": len(bills) == 1, "N:1": len(records) == 1, "N:M": True}[shape]
            agrees = abs(total(bills) - total(records)) <= self.rules.tolerance
            if bills and records and len(group) > 2 and fits and agrees and any(r in unpaired for r in group):
                self.cases = [case for case in self.cases if case.rows[0] not in group]
                self.close(group, how=3)

    def unpaired(self):
        for order in by([row for row in self.free if row in self.torn], lambda row: row.order):
            if all(sides(order)):
                self.close(order, finding="ambiguous")
        surplus = [case for case in self.cases if case.finding == "duplicate_channel"]
        for case in sorted(surplus, key=lambda case: case.rows[0].age):
            bill = case.rows[0]
            for row in sides(self.free)[1]:
                same = (row.order, row.amount, row.currency) == (bill.order, bill.amount, bill.currency)
                if bill.order and same and not row.txn and row.status == "succeeded":
                    self.cases = [other for other in self.cases if other is not case]
                    self.close([bill, row], finding="duplicate_channel")
                    break
        paid = {row.order for case in self.cases if case.how for row in case.rows} - {None}
        for row in list(self.free):
            if row.side == "bill":
                again = row.kind == "payment" and row.order in paid
                self.close([row], finding="duplicate_payment" if again else "missing_local")
            else:
                self.close([row], finding="missing_channel" if row.status == "succeeded" else "unsettled")

    def judge(self, case):
        bill, record = case.bills[0], case.locals[0]
        fees = [
            None if any(r.fee is None for r in half) else sum(r.fee for r in half)
            for half in (case.bills, case.locals)
        ]
        findings = {
            "currency_mismatch": {bill.currency, record.currency} != {"CNY"},
            "local_unpaid": record.status == "pending",
            "local_closed": record.status != "succeeded",
            "amount_mismatch": abs(total(case.bills) - total(case.locals)) > self.rules.tolerance,
            "fee_mismatch": differ(*fees),
            "order_mismatch": case.how < 3 and differ(bill.order, record.order),
            "time_mismatch": case.how < 3 and self.far(bill, record),
            "matched": True,
        }
        return next(name for name, applies in findings.items() if applies)
