"""Which of the bank's lines are which payout's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

# A bank east of the channel may book a payout on the day before its own date, and never earlier.
EARLIEST_DAYS = -1
# A shorter id would be found in any text, as would a year or an invoice's number.
SHORTEST_REFERENCE, SHORTEST_NUMBER = 4, 10

Phrase = tuple[str, ...]
Pair = tuple[int, int, int]
"""A payout's number, a line's, and the pass: 1 by reference, 2 by amount, 3 within the tolerance."""


class Payout(NamedTuple):
    number: int
    day: date
    currency: str
    amount: int
    references: list[str]


class Line(NamedTuple):
    number: int
    day: date
    currency: str
    amount: int
    text: str
    is_from_the_channel: bool


def pair(
    payouts: list[Payout], lines: list[Line], window_days: int, lookback_days: int, tolerance: int
) -> list[Pair]:
    """Both lists are in order of time, and of equal amounts the earlier goes with the earlier."""
    pairs = list(_by_reference(payouts, lines, lookback_days))
    served, taken = {pair[0] for pair in pairs}, {pair[1] for pair in pairs}
    by_amount: defaultdict[int, list[Line]] = defaultdict(list)
    for line in lines:
        if line.is_from_the_channel and line.number not in taken:
            by_amount[line.amount // (tolerance + 1)].append(line)
    # Those that are in time come first, so that one lost deposit does not make all later ones late.
    for days in (window_days, lookback_days):
        for pass_, gap in ((2, 0), (3, tolerance)):
            for payout in (payout for payout in payouts if payout.amount and payout.number not in served):
                near = payout.amount // (tolerance + 1)
                fitting = [
                    line
                    for step in (-1, 0, 1)
                    for line in by_amount[near + step]
                    if abs(line.amount - payout.amount) <= gap and _could_be(payout, line, days)
                ]
                if fitting:
                    best = min(fitting, key=lambda line: (abs(line.amount - payout.amount), line.number))
                    by_amount[best.amount // (tolerance + 1)].remove(best)
                    served.add(payout.number)
                    pairs.append((payout.number, best.number, pass_))
    return pairs


def _by_reference(payouts: list[Payout], lines: list[Line], lookback_days: int) -> Iterator[Pair]:
    """Every line that names a payout is its: a part, a repeat, or the bank taking it back."""
    named: defaultdict[Phrase, list[Payout]] = defaultdict(list)
    for payout in payouts:
        for text in payout.references:
            if len(text) >= (SHORTEST_NUMBER if text.isdecimal() else SHORTEST_REFERENCE) and _words(text):
                named[_words(text)].append(payout)
    lengths = sorted({len(phrase) for phrase in named}, reverse=True)
    for line in lines:
        words = _words(line.text)
        phrases = (words[start : start + length] for length in lengths for start in range(len(words)))
        for payout in (payout for phrase in phrases for payout in named.get(phrase, ())):
            if _could_be(payout, line, lookback_days):
                yield payout.number, line.number, 1
                break


def _could_be(payout: Payout, line: Line, days: int) -> bool:
    return line.currency == payout.currency and EARLIEST_DAYS <= (line.day - payout.day).days <= days


def _words(text: str) -> Phrase:
    """Banks drop and change the signs between them."""
    return tuple(re.findall(r"[^\W_]+", text.lower()))
