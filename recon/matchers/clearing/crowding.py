"""Tell the leftovers that need the passes from those that stand alone.

A pair with one channel id holds that key twice. If the indexes of all nearby days together hold it
twice, nobody else has it. If they hold it three times, the pair is crowded.
"""

from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recon.matchers.clearing.calendar import Calendar
from recon.model.kinds import SIDES, Side
from recon.store.key_index import (
    KEYS,
    NO_KEY,
    NO_ROW,
    ROW_MASK,
    Hashes,
    Key,
    KeyIndex,
    Mask,
    Rows,
    in_pieces,
    row_numbers,
    stretches,
)

ROW_COLUMN: dict[Side, str] = {"bill": "channel_row", "local": "local_row"}


def is_crowded(calendar: Calendar, day: date, links: pl.DataFrame) -> Mask:
    """Which leftovers share a key with a row other than their partner, or have no key at all."""
    return np.concatenate([_is_crowded(calendar, day, links[stretch]) for stretch in stretches(links.height)])


def _is_crowded(calendar: Calendar, day: date, links: pl.DataFrame) -> Mask:
    crowded, has_key = np.zeros(links.height, np.bool_), np.zeros(links.height, np.bool_)
    days = calendar.near([day], calendar.scope.lookback_days) if links.height else []
    nearby = [calendar.index(other, side) for other in days for side in SIDES]
    rows = {side: links[ROW_COLUMN[side]].fill_null(NO_ROW).to_numpy() for side in SIDES if days}
    for key in KEYS["local"] if days else ():
        indexes = [(index, column) for index in nearby for column in index.meeting(key)]
        held = [
            _hashes_of(calendar.index(day, side), column, rows[side])
            for side in SIDES
            for column in calendar.index(day, side).meeting(key)
        ]
        for number, hashes in enumerate(held):
            has_key |= hashes != NO_KEY
            is_same = np.array([other == hashes for other in held])
            # A pair's rows mostly hold the same key, which is then looked up once.
            is_asked = (hashes != NO_KEY) & ~is_same[:number].any(axis=0)
            crowded |= _is_held_by_more(indexes, hashes, is_same.sum(axis=0, dtype=np.uint8), is_asked)
    return crowded | ~has_key


def _is_held_by_more(
    indexes: list[tuple[KeyIndex, Key]], hashes: Hashes, own: NDArray[np.uint8], is_asked: Mask
) -> Mask:
    # Each probe carries its link's number in its low bits, so that sorting does not lose it.
    probes = np.flatnonzero(is_asked).view(np.uint64)
    probes |= hashes[is_asked] & ~ROW_MASK
    probes.sort()
    result = np.zeros(len(hashes), np.bool_)

    def look_up(piece: slice) -> None:
        prefixes, numbers = probes[piece] & ~ROW_MASK, row_numbers(probes[piece])
        result[numbers] = sum(index.count(key, prefixes) for index, key in indexes) > own[numbers]

    if len(probes):
        in_pieces(len(probes), look_up)
    return result


def _hashes_of(index: KeyIndex, key: Key, rows: Rows) -> Hashes:
    if (is_lacking := rows == NO_ROW).all():
        return np.zeros(len(rows), np.uint64)
    taken = index.hashes_at(key, rows.clip(0))
    taken[is_lacking] = NO_KEY
    return taken
