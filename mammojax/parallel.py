"""One piece of work on each core."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
from threadpoolctl import threadpool_limits

from mammojax.progress import with_progress

# Each thread may hold a full-size mammogram, or a copy of a fold.
_MOST_THREADS = 8


def in_parallel[T, R](
    function: Callable[[T], R], items: Sequence[T], title: str = ""
) -> Iterator[R]:
    """`map` on threads, which compiled libraries leave free to run. A `title` draws a bar."""

    def results() -> Iterator[R]:
        threads = min(_MOST_THREADS, os.cpu_count() or 1)
        with _one_thread_each(), ThreadPoolExecutor(threads) as pool:
            # In blocks, so that waiting work takes little memory and Ctrl-C is prompt.
            for start in range(0, len(items), 256):
                yield from pool.map(function, items[start : start + 256])

    return iter(with_progress(results(), len(items), title, show=bool(title)))


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """Threads inside OpenCV and BLAS would only wait for those outside."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(before)
