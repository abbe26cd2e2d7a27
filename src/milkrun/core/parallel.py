"""Spreads work over threads. Arrow's kernels, hashing and transfers all run without Python's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from threading import get_ident
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

CORES = min(os.cpu_count() or 1, 8)


def in_parallel(work: Callable[[T], R], items: Iterable[T], threads: int = CORES) -> Iterator[R]:
    """Like `map`, in order. It reads only a few items ahead, which bounds memory."""
    if threads == 1:
        yield from map(work, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor, wait

    ahead: deque[Future[R]] = deque()
    pool, owner = ThreadPoolExecutor(threads), get_ident()
    try:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        # After an error the garbage collector may end this, in any thread. Joining a thread there can deadlock.
        pool.shutdown(wait=False)
        if get_ident() == owner:
            wait(ahead)


def in_bunches(work: Callable[[T], R], items: Iterable[T], size: int) -> Iterator[R]:
    """Like `in_parallel`, for items that cost less than handing them to a thread does."""
    rest = iter(items)
    bunches = iter(lambda: list(islice(rest, size)), [])
    for results in in_parallel(lambda bunch: list(map(work, bunch)), bunches):
        yield from results
