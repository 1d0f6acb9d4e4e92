"""Clear changed days against their neighbours.

The result is what the passes would give on all of a scope's rows at once, though they only ever
see the rows that are connected to a leftover.
"""
