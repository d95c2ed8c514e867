"""Evaluate hosted video models on benchmarks, within a quota and a budget."""
