"""What the formats of one channel, or of banks, have in common."""
