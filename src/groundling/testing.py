"""For test suites."""

from groundling.detector import Detector
from groundling.records import ContextLike, Report


def assert_grounded(
    answer: str, context: ContextLike, question: str | None = None, *, detector: Detector | None = None
) -> Report:
    """Fail, showing the marked answer, if the context does not support it. A case that cannot be checked raises."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = (detector or Detector()).check(answer, context, question)
    if not report.passed:
        raise AssertionError(report.explain())
    return report
