"""A grader turns a reply into a verdict, by rule or by asking the judge (docs/grading.md)."""

from asynceval.scoring.graders.base import FIRST_JUDGE, Grader, Verdict, in_use

__all__ = ["FIRST_JUDGE", "Grader", "Verdict", "in_use"]
