"""Handing each result to the writers, while the network works on the next."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import islice

from aeroyolo.errors import UserError
from aeroyolo.progress import progress
from aeroyolo.runtime.detector import Detector
from aeroyolo.runtime.outputs.writer import Summary, Writer, as_rows
from aeroyolo.runtime.prediction import Prediction
from aeroyolo.runtime.sources import Source


def record(
    detector: Detector, source: Source, writers: Sequence[Writer], most: int | None = None
) -> Summary:
    """Write the first `most` results. The writers are finished however this ends."""
    recorder, complete = _Recorder(detector, source, writers), False
    is_quiet = source.is_one_image or any(writer.is_on_screen for writer in writers)
    try:
        with closing(detector.predict(source)) as results:
            wanted = islice(results, most)
            for result in wanted if is_quiet else _tracked(wanted, source, most):
                recorder.add(result)
        complete = not source.has_dropped
    finally:
        summary = recorder.finish(complete)
    if source.problems and not summary["images"]:
        raise UserError("None of the files can be read.")
    return summary


class _Recorder:
    """Python interrupts only the main thread, so Ctrl-C never leaves a result half written."""

    def __init__(self, detector: Detector, source: Source, writers: Sequence[Writer]) -> None:
        self._detector, self._source, self._writers = detector, source, writers
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] = self._thread.submit(lambda: None)
        self._images = self._dropped = self._next_frame = 0
        self._is_begun = False

    def add(self, result: Prediction) -> None:
        self._pending.result()
        self._pending = self._thread.submit(self._add, result)

    def finish(self, complete: bool) -> Summary:
        with self._thread:
            summary = self._thread.submit(self._finish, complete).result()
        self._pending.result()
        return summary

    def _add(self, result: Prediction) -> None:
        self._is_begun = True
        rows = as_rows(result, self._detector.card.classes)
        for writer in self._writers:
            writer.add(result, rows)
        self._images += 1
        self._dropped += result.frame - (0 if result.is_first else self._next_frame)
        self._next_frame = result.frame + 1

    def _finish(self, complete: bool) -> Summary:
        summary = Summary(
            images=self._images,
            dropped_frames=self._dropped,
            complete=complete and not self._pending.exception(),
            backend=self._detector.runner.backend,
            problems=self._source.problems,
            passed_over=self._source.passed_over,
        )
        with ExitStack() as each:  # one that fails must not cost the others their files
            for writer in self._writers if self._is_begun else ():
                each.callback(writer.finish, summary)
        return summary


def _tracked(
    results: Iterable[Prediction], source: Source, most: int | None
) -> Iterator[Prediction]:
    places = {str(path): place for place, path in enumerate(source.files)}
    with progress("Detecting") as update:
        for count, result in enumerate(results, 1):
            yield result
            length = result.video.frames if result.video else 1
            fractions = [count / most] if most else []
            if length and (result.name in places or source.address is not None):
                done = places.get(result.name, 0) + min((result.frame + 1) / length, 1)
                fractions.append(done / max(len(places), 1))
            update(max(fractions, default=None), f"{count:,} done")
