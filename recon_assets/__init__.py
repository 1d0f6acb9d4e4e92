"""Recon as a Dagster asset graph. Each asset is a call into `recon` and its metadata."""
