"""How much of the machine to use, and running cases side by side."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

SIDE_BY_SIDE = 2  # cases; one's Python and serial steps then overlap the other's matrix products

Item = TypeVar("Item")
Result = TypeVar("Result")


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


def in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, a few items at once. `Executor.map` would read all the items first."""
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        pending: deque[Future[Result]] = deque()
        source = iter(items)
        while True:
            try:
                pending.append(pool.submit(work, next(source)))
            except Exception as stop:  # whether the items ran out or failed, what was begun is still given out
                yield from (future.result() for future in pending)
                if isinstance(stop, StopIteration):
                    return
                raise
            if len(pending) > SIDE_BY_SIDE:
                yield pending.popleft().result()
