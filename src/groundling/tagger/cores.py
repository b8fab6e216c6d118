"""How much of the machine to use."""

import math
import os
from pathlib import Path


def cores() -> int:
    """ONNX Runtime would count the host's cores, and a container or a cluster's worker would then thrash."""
    if (asked := os.environ.get("OMP_NUM_THREADS", "")).isdigit() and int(asked):
        return int(asked)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
    except (OSError, ValueError):  # not a container, or no quota
        quota, period = allowed, 1
    return min(allowed, math.ceil(quota / period), 8)
