"""Money, scopes, days and entries. Nothing here does I/O."""
