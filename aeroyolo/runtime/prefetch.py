"""Running an iterator ahead of its reader, in threads."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def ahead(items: Iterable[Item], steps: int = 1) -> Generator[Item, None, None]:
    """The same items, none of them None, and the same error. Closing waits for the step begun."""
    iterator = iter(items)

    def step() -> Item | None:
        return next(iterator, None)

    thread = ThreadPoolExecutor(1)
    try:
        pending = deque(thread.submit(step) for _ in range(steps))
        while (item := pending.popleft().result()) is not None:
            pending.append(thread.submit(step))
            yield item
    finally:
        thread.shutdown(cancel_futures=True)


def map_ahead(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """`map` in order, with at most `workers` + 1 results waiting. No workers means no thread."""
    if not workers:
        yield from map(function, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        futures: Iterable[Future[Result]] = (pool.submit(function, item) for item in items)
        with closing(ahead(futures, workers + 1)) as submitted:
            for future in submitted:
                yield future.result()


def until_failure(items: Iterable[Item], failures: list[Exception]) -> Generator[Item, None, None]:
    """End at an error and keep it, for a reader that has earlier items still to finish."""
    try:
        yield from items
    except Exception as error:
        failures.append(error)


def newest(items: Iterable[Item]) -> Generator[Item, None, None]:
    """Read `items` as fast as they come, and give the reader the latest that it has not had.

    A generator is closed in the thread that reads it.
    """
    latest: deque[Item] = deque(maxlen=1)
    failures: list[Exception] = []
    changed, ended, closed = threading.Event(), threading.Event(), threading.Event()

    def read() -> None:
        with closing(until_failure(items, failures)) as arriving:
            for item in arriving:
                latest.append(item)
                changed.set()
                # A program that ends without closing this would otherwise wait for it for ever.
                if closed.is_set() or not threading.main_thread().is_alive():
                    break
        ended.set()
        changed.set()

    thread = threading.Thread(target=read)
    thread.start()
    try:
        while not ended.is_set() or latest:
            if latest:
                yield latest.pop()
            else:
                changed.wait()
                changed.clear()
    finally:
        closed.set()
        thread.join()
    if failures:
        raise failures[0]
