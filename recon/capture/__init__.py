"""From a source to a snapshot, and from snapshots to a verdict on the day."""
