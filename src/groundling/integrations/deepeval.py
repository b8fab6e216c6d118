"""A metric for DeepEval."""

import asyncio
from typing import Any

from deepeval.metrics import BaseMetric

from groundling.detector import Detector
from groundling.integrations.guard import score
from groundling.records import Case


class GroundlingMetric(BaseMetric):
    """Scores 1 - risk for the actual output against the retrieval context."""

    def __init__(self, detector: Detector | None = None) -> None:
        self.detector = detector or Detector()  # DeepEval copies a metric by its parameters' names
        self.threshold = round(1 - self.detector.threshold, 4)
        self.evaluation_model = self.detector.model

    def measure(self, test_case: Any, *_: Any, **__: Any) -> float:
        context = test_case.context if test_case.retrieval_context is None else test_case.retrieval_context
        passages = [getattr(passage, "context", passage) for passage in context or ()]
        report = self.detector.check_case(Case(test_case.actual_output, passages, test_case.input))
        self.score, self.success, self.reason = score(report), report.passed, report.explain()
        self.error = report.error.message if report.error else None
        return score(report)

    async def a_measure(self, test_case: Any, *_: Any, **__: Any) -> float:
        return await asyncio.to_thread(self.measure, test_case)

    def is_successful(self) -> bool:
        return bool(self.success)

    @property
    def __name__(self) -> str:
        return "Groundling"
