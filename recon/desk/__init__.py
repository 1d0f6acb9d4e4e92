"""Tickets, approvals, actions, holds and alerts: the way from a difference to its audited end."""
