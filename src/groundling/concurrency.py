"""Work on several items at once, and give the results in order."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from queue import Queue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int, *, live: bool = False
) -> Iterator[Result]:
    """Like `map`, and reads only a little ahead.

    With `live`, another thread takes the items, so that a result does not wait for a pipe's next line.
    """
    if workers == 1:
        yield from map(work, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers)
    try:
        begun = (pool.submit(work, item) for item in items)
        for future in (_ahead_in_thread if live else _ahead)(begun, 2 * workers):
            yield future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _ahead(items: Iterator[Item], count: int) -> Iterator[Item]:
    waiting: deque[Item] = deque()
    try:
        for item in items:
            waiting.append(item)
            if len(waiting) >= count:
                yield waiting.popleft()
    except Exception:  # the work that was begun before a source failed is still wanted
        yield from waiting
        raise
    yield from waiting


def _ahead_in_thread(items: Iterator[Item], count: int) -> Iterator[Item]:
    waiting: Queue[Any] = Queue(count)

    def take() -> None:
        try:
            for item in items:
                waiting.put(item)
            waiting.put(None)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=take, daemon=True).start()
    for item in iter(waiting.get, None):
        if isinstance(item, Exception):
            raise item
        yield item
