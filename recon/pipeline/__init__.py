"""The stages of a day, each callable alone. The CLI and Dagster call the same ones."""
