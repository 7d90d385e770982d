"""Prefetching: running an iterator ahead of its reader, in a thread."""

import atexit
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

EXIT_PATIENCE_SECONDS = 2  # for a source that a program left open, and that may never answer


class Prefetcher(Generic[Item]):
    """Holds up to `capacity` items, and then waits, or with `drop_stale` forgets the oldest.

    Close it after use. A generator is closed in the thread that reads it.
    """

    def __init__(self, items: Iterable[Item], capacity: int = 1, drop_stale: bool = False) -> None:
        self._capacity, self._drop_stale = capacity, drop_stale
        self._ready: deque[Item] = deque(maxlen=capacity)
        self._changed = threading.Condition()
        self._ended = self._closed = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._read, args=(items,), daemon=True)
        # A daemon thread that is inside a library as Python ends can crash it.
        atexit.register(self.close, EXIT_PATIENCE_SECONDS)
        self._thread.start()

    def take(self, most: int = 1) -> list[Item]:
        """Waits for at least one item. After the last it gives none, or the source's error."""
        with self._changed:
            self._changed.wait_for(lambda: self._ready or self._ended)
            if not self._ready and self._error:
                raise self._error
            return self._pop(most)

    def take_if_full(self) -> list[Item]:
        """All `capacity` items or the source's last ones, else none. It never waits or raises."""
        with self._changed:
            is_full = len(self._ready) == self._capacity or self._ended
            return self._pop(self._capacity) if is_full else []

    def close(self, patience: float | None = None) -> None:
        """Waits for the item being read, so that the caller may then close the source."""
        if sys.is_finalizing():  # the thread has been stopped, maybe with the lock in hand
            return
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        if self._thread is not threading.current_thread():  # where the collector may call this
            self._thread.join(patience)
        atexit.unregister(self.close)

    def _pop(self, most: int) -> list[Item]:
        self._changed.notify_all()
        return [self._ready.popleft() for _ in range(min(most, len(self._ready)))]

    def _may_go_on(self) -> bool:
        return self._closed or self._drop_stale or len(self._ready) < self._capacity

    def _read(self, items: Iterable[Item]) -> None:
        try:
            for item in items:
                with self._changed:
                    self._ready.append(item)
                    self._changed.notify_all()
                    self._changed.wait_for(self._may_go_on)
                if self._closed:
                    break
            if isinstance(items, Generator):
                items.close()
        except BaseException as error:
            self._error = error
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()


def prefetch(
    items: Iterable[Item], capacity: int = 1, drop_stale: bool = False
) -> Generator[Item, None, None]:
    """The same items and the same error, from a `Prefetcher`."""
    with closing(Prefetcher(items, capacity, drop_stale)) as prefetcher:
        while taken := prefetcher.take():
            yield taken.pop()


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """`map` in order, with at most `workers` + 1 results waiting. No workers means no thread."""
    if not workers:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        futures = (pool.submit(function, item) for item in items)
        with closing(prefetch(futures, workers + 1)) as submitted:
            for future in submitted:
                yield future.result()


def until_failure(items: Iterable[Item], failures: list[Exception]) -> Generator[Item, None, None]:
    """End at an error and keep it, for a reader that has earlier items still to finish."""
    try:
        yield from items
    except Exception as error:
        failures.append(error)
