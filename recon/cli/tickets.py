"""`recon tickets …`"""

import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from recon.cli import options
from recon.cli.desk import deciding, opened, why_option
from recon.model.kinds import SIDES, ActionName, Side, TicketState

if TYPE_CHECKING:
    from recon.desk.moves import Move

SHOWN_TICKETS = 50


@click.group()
def tickets() -> None:
    """Work the differences. Decisions need RECON_TOKEN.

    A TICKET is its id, the start of that, or its difference's id. Several may be given, or - to read
    them from stdin, and then the command holds for all or for none.
    """


def _names(_context: click.Context, _parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return sys.stdin.read().split() if given == ("-",) else list(given)


def _command(
    name: str | None = None, *more: Callable[[options.Command], options.Command]
) -> Callable[..., Any]:
    def decorate(function: options.Command) -> click.Command:
        for decorator in reversed((*more, options.json_option, options.workspace_option)):
            function = decorator(function)
        return tickets.command(name)(function)

    return decorate


_cause = click.option("--cause", help="The root cause to record, if not the usual one.")
_one = click.argument("name", metavar="TICKET")
_many = click.argument("names", metavar="TICKET...", nargs=-1, required=True, callback=_names)


@_command("list", options.day_options)
@click.option(
    "--state",
    "states",
    multiple=True,
    type=click.Choice([*get_args(TicketState), "all"]),
    help="[default: at work]",
)
@click.option("--category", "categories", multiple=True, metavar="NAME")
@click.option("--owner", metavar="USER")
@click.option("--ids", "only_ids", is_flag=True, help="Print every id, to pipe into another command.")
def list_tickets(
    *,
    only: datetime | None,
    first: datetime | None,
    last: datetime | None,
    scopes: tuple[str, ...],
    states: tuple[str, ...],
    categories: tuple[str, ...],
    owner: str | None,
    only_ids: bool,
    as_json: bool,
) -> None:
    """Show tickets, the most pressing first."""
    from recon.cli import ticket_pages
    from recon.desk import queue
    from recon.model.ticket import AT_WORK

    days = options.date_range(only, first, last) or (None, None)
    with opened() as desk, desk.reading() as reader:
        keys = desk.matching(scopes)
        wanted = queue.Filter(keys, () if "all" in states else states or AT_WORK, categories, owner, *days)
        listed = queue.page(reader, wanted, None if as_json or only_ids else SHOWN_TICKETS + 1).items
        if only_ids:
            print(*(ticket.id for ticket in listed), sep="\n")
        else:
            ticket_pages.print_list(desk, listed, None if as_json else SHOWN_TICKETS, as_json=as_json)


@_command(None, _one)
def show(*, name: str, as_json: bool) -> None:
    """Show a ticket's evidence, actions and whole history."""
    from recon.cli import ticket_pages

    with opened() as desk:
        ticket_pages.print_ticket(desk, name, as_json=as_json)


@_command(None, _one)
@click.option("--limit", type=click.IntRange(1, 1000), default=10, show_default=True)
def suggest(*, name: str, limit: int, as_json: bool) -> None:
    """Rank the open rows that may be a ticket's partner."""
    from recon.cli import ticket_pages

    with opened() as desk:
        ticket_pages.print_suggestions(desk, name, limit, as_json=as_json)


@_command(None, _many)
@click.option("--to", "owner", required=True, metavar="USER", help="A user, or '' for nobody.")
def assign(*, names: list[str], owner: str, as_json: bool) -> None:
    """Give tickets an owner."""
    _make("assign", names, as_json, f"assigned to {owner or 'nobody'}", owner=owner)


@_command(None, _many)
@click.option("--text", required=True)
def comment(*, names: list[str], text: str, as_json: bool) -> None:
    """Add a comment."""
    _make("comment", names, as_json, "comment added", why=text)


@_command(None, _many, why_option)
@click.option("--action", type=click.Choice(get_args(ActionName)), help="[default: Recon's proposal]")
def request(*, names: list[str], action: ActionName | None, why: str, as_json: bool) -> None:
    """Ask for an action. Another person must approve it."""
    _make("request", names, as_json, why=why, action=action)


def _step(name: "Move", summary: str, outcome: str | None = None) -> None:
    @_command(name, _many, why_option)
    def step(*, names: list[str], why: str, as_json: bool) -> None:
        _make(name, names, as_json, outcome, why=why)

    step.help = summary


_step("approve", "Sign an action that was proposed, or that someone else asked for.")
_step("reject", "Turn an action down, or withdraw your own request.")
_step(
    "retry",
    "Give a stuck action three more tries, under the same key.",
    "recon work gives it three more tries",
)
_step("undo", "Ask to take back a booking. Another person must approve.")


@_command(None, _one, why_option, _cause)
@click.argument("partners", metavar="PARTNER...", nargs=-1, required=True)
def pair(*, name: str, partners: Sequence[str], why: str, cause: str | None, as_json: bool) -> None:
    """Pair rows by hand. A PARTNER is a ticket, a row from `suggest`, or a row's own id."""
    _make("pair", [name], as_json, why=why, cause=cause, partners=partners)


@_command("write-off", _many, why_option, _cause)
def write_off(*, names: list[str], why: str, cause: str | None, as_json: bool) -> None:
    """Accept the remainder of a pair, within write_off_limit."""
    _make("write_off", names, as_json, why=why, cause=cause)


@_command(None, _one, why_option, _cause)
def refunded(*, name: str, why: str, cause: str | None, as_json: bool) -> None:
    """End a local_closed that the bills show as refunded outside Recon."""
    _make("refunded", [name], as_json, why=why, cause=cause)


@_command("import", why_option)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--scope", required=True, metavar="M/C/CUR")
@click.option("--side", type=click.Choice(SIDES), required=True, help="The side that has these rows.")
def import_items(*, file: Path, scope: str, side: Side, why: str, as_json: bool) -> None:
    """Take over an earlier system's open items, from a table."""
    from recon.cli import ticket_pages
    from recon.pipeline.work import import_open_items

    with deciding() as (desk, user):
        decision = import_open_items(desk, user, desk.scope(scope), side, file, why)
        ticket_pages.print_changed(desk, [decision], None, as_json=as_json)


@_command(None, why_option)
@click.argument("name", metavar="DECISION")
def withdraw(*, name: str, why: str, as_json: bool) -> None:
    """Undo a person's decision, named by its id or by a ticket that it closed."""
    _make("withdraw", [name], as_json, why=why)


@_command("false-alarm", _many, why_option, _cause)
def false_alarm(*, names: list[str], why: str, cause: str | None, as_json: bool) -> None:
    """End the work on tickets. Their differences and holds stay."""
    _make("false_alarm", names, as_json, why=why, cause=cause)


@_command(None, _many, why_option)
def reopen(*, names: list[str], why: str, as_json: bool) -> None:
    """Take up a false alarm again."""
    _make("reopen", names, as_json, why=why)


@_command(None, _one, why_option)
def split(*, name: str, why: str, as_json: bool) -> None:
    """Give each difference of a flood a ticket of its own."""
    outcome = "split; its differences now have tickets, in recon tickets list"
    _make("split", [name], as_json, outcome, why=why)


def _make(move: "Move", names: list[str], as_json: bool, outcome: str | None = None, **details: Any) -> None:
    from recon.cli import ticket_pages
    from recon.desk import moves

    with deciding() as (desk, user):
        changed = moves.make(desk, user, move, names, moves.Details(**details))
        ticket_pages.print_changed(desk, changed, outcome, as_json=as_json)
