"""The `channel` matcher: a channel's bill against the merchant's records."""

# Raise this when the same entries and rules would give other outcomes.
VERSION = 2
