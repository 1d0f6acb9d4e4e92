"""What `recon trace` found, as people read it."""

from recon.cli.output import money, say
from recon.pipeline.story import Story

_IDS = ("id", "order_id", "refund_id", "channel_txn_id", "alias_id", "ref_id", "account")


def print_story(story: Story) -> None:
    for row in story.rows:
        amount = f"{money(row['amount'], row['row_currency'])} {row['row_currency']}"
        state = row["document_state"] or row["status"]
        say(f"{row['business_date']}  {row['source']:5}  {row['kind']} {amount}, {state}", "bold")
        say(f"    {row['merchant']}/{row['channel']}/{row['currency']}  {row['file']}, line {row['line']}")
        say("    " + "  ".join(f"{name} {row[name]}" for name in _IDS if row[name]))
        outcome = f"{row['category']}, {row['state']}" if row["category"] else row["outcome"]
        pairing = f"; paired in pass {row['pass']} as {row['match_id']}" if row["pass"] else ""
        say(f"    {outcome}{pairing}", "red" if row["category"] else "green")
    for row in story.differences:
        ended = f" on {row['cleared_on']}" if row["cleared_on"] else ""
        ended += f", superseded by {row['superseded_by']}" if row["superseded_by"] else ""
        name = f"difference {row['difference_id']} of {row['business_date']}"
        say(f"{name}: {row['category']}, {row['state']}{ended}", "bold")
        if row["expected_state"]:
            say(f"    expected {row['expected_state']}; found {row['actual_state']}")
    for ticket in story.tickets:
        say(f"ticket {ticket.id}: {ticket.category}, {ticket.state}", "bold")
