"""Recon as a Dagster asset graph. Each asset is a call into `recon` and its metadata."""

from recon.store import logs

# Dagster starts processes of its own, and this is the first of Recon that each imports.
logs.configure()
