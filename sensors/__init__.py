"""Dagster sensors. Each is made by a function that is given what it launches."""
