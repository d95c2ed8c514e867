"""Joins the stages: selection, budget, requests, grading and the journal."""
