"""Pure functions from complete snapshots to outcomes, and the clearing that joins their days."""
