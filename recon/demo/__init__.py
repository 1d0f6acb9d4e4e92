"""A worked example: made-up traffic with faults planted in it."""
