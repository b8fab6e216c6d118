"""A progress bar that stays out of the way."""

import sys
from typing import Any

from tqdm import tqdm

_QUIET_SECONDS = 2  # before it appears


def progress(items: Any, total: int | None, done: int = 0, label: str = "Checking") -> Any:
    """With the time left, on standard error. In a log, it is redrawn seldom."""
    interval = 0.2 if sys.stderr.isatty() else 10
    return tqdm(items, label, total, initial=done, unit="case", delay=_QUIET_SECONDS, mininterval=interval, leave=False)
