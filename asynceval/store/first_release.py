"""What the journals of the first release leave unsaid."""

import re
from collections.abc import Mapping
from typing import Any

from asynceval.core.records import RULES, Grading, InvocationRecord

_SIMULATED_REQUEST = re.compile(r"(?:.*[_-])?sim\d{8}")


def graders(grading: Grading) -> dict[str, list[str]]:
    judge = str(grading["grader"])
    choice = {"rules": [RULES], "auto": [RULES, judge], "judge": [judge]}[grading["extraction"]]
    return {"choice": choice, "judge-score": [judge]}


def simulated(record: Mapping[str, Any], invocation: InvocationRecord | None) -> bool:
    """Its simulator showed only in the ids that it gave to requests."""
    if invocation is None or "graders" in invocation["grading"]:
        return False
    return bool(_SIMULATED_REQUEST.fullmatch(record.get("request_id") or ""))
