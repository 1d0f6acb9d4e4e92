"""Payment reconciliation. docs/architecture.md follows one bill through these packages."""
