"""Exit statuses."""

COMPLETE = 0
BAD_INPUT = 2
INCOMPLETE = 3
FAILED = 4
"""A gate or a check failed."""
INTERRUPTED = 130
