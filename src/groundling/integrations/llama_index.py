"""An evaluator for LlamaIndex."""

import asyncio
from collections.abc import Sequence
from typing import Any

from llama_index.core.evaluation import BaseEvaluator, EvaluationResult

from groundling.detector import Detector
from groundling.integrations.guard import score
from groundling.records import Case


class GroundlingEvaluator(BaseEvaluator):
    """Passes a response that its retrieved contexts support."""

    def __init__(self, detector: Detector | None = None) -> None:
        self._detector = detector or Detector()

    async def aevaluate(
        self, query: str | None = None, response: str | None = None, contexts: Sequence[str] | None = None, **_: Any
    ) -> EvaluationResult:
        if response is None or contexts is None:
            raise ValueError("contexts and response must be provided")
        report = await asyncio.to_thread(self._detector.check_case, Case(response, contexts, query))
        return EvaluationResult(
            query=query,
            contexts=contexts,
            response=response,
            passing=report.passed,
            score=score(report),
            feedback=report.explain(),
            invalid_result=report.error is not None,
            invalid_reason=report.error.message if report.error else None,
        )

    def _get_prompts(self) -> dict[str, Any]:
        return {}

    def _update_prompts(self, prompts_dict: dict[str, Any]) -> None:
        """It has none."""
