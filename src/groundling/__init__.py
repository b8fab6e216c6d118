"""groundling tells you which words an LLM made up."""

from groundling.detector import Detector, check
from groundling.errors import (
    EmptyContextError,
    GroundlingError,
    InputError,
    LanguageError,
    MissingExtraError,
    ModelError,
    TooLongError,
)
from groundling.records import Case, Evidence, Failure, Report, Span

__version__ = "0.1.0"
__all__ = [
    "Case",
    "Detector",
    "EmptyContextError",
    "Evidence",
    "Failure",
    "GroundlingError",
    "InputError",
    "LanguageError",
    "MissingExtraError",
    "ModelError",
    "Report",
    "Span",
    "TooLongError",
    "check",
]
