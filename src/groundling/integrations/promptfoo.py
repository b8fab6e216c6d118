"""A Python assertion for promptfoo."""

from collections.abc import Mapping
from typing import Any

from groundling.detector import Detector
from groundling.files.formats import to_json
from groundling.integrations.guard import score
from groundling.records import Case


def get_assert(output: Any, context: Mapping[str, Any]) -> dict[str, Any]:
    """Checks the output against the test's `context` variable. `config` may hold `Detector`'s arguments."""
    variables = context["vars"]
    answer = output if isinstance(output, str) else to_json(output)
    case = Case(answer, variables.get("context"), variables.get("question") or variables.get("query"))
    report = Detector(**context.get("config") or {}).check_case(case)
    return {"pass": report.passed, "score": score(report), "reason": report.explain()}
