"""groundling tells you which words an LLM made up."""

from groundling.detector import Detector, check
from groundling.errors import (
    EmptyContextError,
    GroundlingError,
    InputError,
    LanguageError,
    MissingExtraError,
    ModelError,
    ReplyError,
    TooLongError,
)
from groundling.llm.chat import ChatModel
from groundling.records import Case, Criterion, Evidence, Failure, Report, Span, Usage

__version__ = "0.2.0"
__all__ = [
    "Case",
    "ChatModel",
    "Criterion",
    "Detector",
    "EmptyContextError",
    "Evidence",
    "Failure",
    "GroundlingError",
    "InputError",
    "LanguageError",
    "MissingExtraError",
    "ModelError",
    "ReplyError",
    "Report",
    "Span",
    "TooLongError",
    "Usage",
    "check",
]
