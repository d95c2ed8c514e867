"""Results as rich renderables, laid out for 80 columns and readable without colour."""

from asynceval.report.terminal.audit import audit_view
from asynceval.report.terminal.comparison import comparison_view
from asynceval.report.terminal.experiments import ablation_view, blind_view, sweep_view
from asynceval.report.terminal.leaderboard import leaderboard_view
from asynceval.report.terminal.scorecard import scorecard_view

__all__ = [
    "ablation_view",
    "audit_view",
    "blind_view",
    "comparison_view",
    "leaderboard_view",
    "scorecard_view",
    "sweep_view",
]
