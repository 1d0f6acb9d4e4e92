"""Results go to stdout, as tables or JSON. Progress and messages go to stderr."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal

import pydantic_core
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from recon.model.money import to_major
from recon.model.progress import Advance, Progress, silent

_UNBOUNDED = 100_000
_WRAPPED_WIDTH = 16
_GAP = 2
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_COLOURS = {
    **dict.fromkeys(("matched", "ok", "cleared"), "green"),
    **dict.fromkeys(("waiting", "ready", "pending"), "yellow"),
    **dict.fromkeys(("incomplete", "confirmed", "problem"), "red"),
}


def print_json(value: object) -> None:
    print(to_json(value))


def to_json(value: object) -> str:
    """Dates are ISO text, and so that no reader rounds them, decimals are text too."""
    return pydantic_core.to_json(value, inf_nan_mode="null", bytes_mode="hex", fallback=str).decode()


def say(message: str = "", style: str = "") -> None:
    Console(soft_wrap=True).print(_text(message, style))


def note(message: str) -> None:
    Console(stderr=True, soft_wrap=True).print(_text(message, ""))


def money(amount_minor: int | None, currency: str | None) -> Decimal | None:
    return None if amount_minor is None or currency is None else to_major(amount_minor, currency)


def print_table(
    columns: Sequence[str],
    rows: Sequence[Sequence[object]],
    *,
    grouped: bool = True,
    wrapped: Collection[str] = (),
    spare: Sequence[str] = (),
) -> None:
    """No cell is cut short. To fit a terminal, `wrapped` columns take more lines, and then `spare` ones go.

    A table that is still too wide is shown a row at a time.
    """
    cells = [[_cell(value, grouped=grouped) for value in row] for row in rows]
    screen = Console() if sys.stdout.isatty() and cells else Console(width=_UNBOUNDED)
    widths = [max([cell_len(name), *(row[n].cell_len for row in cells)]) for n, name in enumerate(columns)]
    least = [
        min(w, _WRAPPED_WIDTH) if name in wrapped else w for name, w in zip(columns, widths, strict=True)
    ]
    for count in range(len(spare) + 1):
        kept = [n for n, name in enumerate(columns) if name not in spare[:count]]
        if sum(least[n] + _GAP for n in kept) - _GAP > screen.width:
            continue
        table = Table(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="bold"
        )
        for n in kept:
            is_numeric = any(isinstance(row[n], int | float | Decimal) for row in rows)
            table.add_column(
                _text(columns[n], ""),
                justify="right" if is_numeric else "left",
                no_wrap=columns[n] not in wrapped,
                overflow="fold",
            )
        for row in cells:
            table.add_row(*(row[n] for n in kept))
        screen.print(table)
        if count:
            note(f"A wider terminal also shows: {', '.join(spare[:count])}.")
        return
    for row in cells:
        record = Table.grid(padding=(0, 2))
        record.add_column(style="bold")
        record.add_column(overflow="fold")
        for name, cell in zip(columns, row, strict=True):
            record.add_row(_text(name, ""), cell)
        screen.print(record, "")


@contextmanager
def progress_bars() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import progress as bars

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as display:

        @contextmanager
        def task(description: str, total: int | None) -> Iterator[Advance]:
            number = display.add_task(_text(description, "").plain, total=total)
            try:
                yield lambda done: display.advance(number, done)
            finally:
                display.remove_task(number)

        yield task


def _cell(value: object, *, grouped: bool) -> Text:
    if value is None:
        return Text()
    is_number = isinstance(value, int | Decimal) and not isinstance(value, bool)
    text = f"{value:,}" if is_number and grouped else str(value)
    return _text(text, _COLOURS.get(text, ""))


def _text(text: str, style: str) -> Text:
    """Users' text is neither markup nor an instruction to the terminal."""
    return Text(_CONTROL.sub(lambda found: repr(found[0])[1:-1], text), style)
