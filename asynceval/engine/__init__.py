"""Makes plans and carries them out. `run.py` takes one question from its plan to its verdict."""
