"""Any detector as a reward function for TRL's trainers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from groundling.detector import Detector
from groundling.errors import ModelError, ReplyError
from groundling.files import chats
from groundling.integrations.guard import score
from groundling.records import Case, Report
from groundling.text.messages import message_text, transcript


@dataclass
class GroundingReward:
    """1 - risk for each completion: against the data set's `context` column, or judged where it has no such column."""

    detector: Detector = field(default_factory=Detector)
    abstained: float = 0.5
    """For saying nothing. With 1, a policy would learn to refuse everything."""
    __name__ = "groundling"

    def __call__(self, prompts: Sequence[Any], completions: Sequence[Any], **columns: Any) -> list[float | None]:
        answers = [each if isinstance(each, str) else message_text(each[-1].get("content")) for each in completions]
        if "context" in columns:
            asked = [each if isinstance(each, str) else chats.sources(each)[1] for each in prompts]
            reports = self.detector.check_many(map(Case, answers, columns["context"], columns.get("question", asked)))
        else:
            asked = [each if isinstance(each, str) else transcript(each) for each in prompts]
            reports = self.detector.judge_many(map(Case, answers, [None] * len(answers), asked))
        return list(map(self._reward, reports))

    def _reward(self, report: Report) -> float | None:
        if report.error and report.error.code in (ModelError.code, ReplyError.code):
            return None  # not the policy's fault, so TRL leaves the row out
        return self.abstained if report.verdict == "abstained" else score(report)
