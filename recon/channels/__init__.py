"""Clients of the channels' APIs. They fetch and verify, and store nothing."""
