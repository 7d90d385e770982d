"""Detections on standard output, as they are found. The shell ends a complete job's last line."""

from typing import TextIO

from aeroyolo.runtime.outputs.tables import json_end, json_rows
from aeroyolo.runtime.outputs.writer import Row, Summary, Writer
from aeroyolo.runtime.prediction import Prediction

COLUMNS = ("image", "label", "score", "x1", "y1", "x2", "y2")


class JsonPrinter(Writer):
    def __init__(self, file: TextIO) -> None:
        self._file, self.is_on_screen, self._is_begun = file, file.isatty(), False

    def add(self, result: Prediction, rows: list[Row]) -> None:
        print(json_rows(rows, self._is_begun), end="", file=self._file, flush=True)
        self._is_begun |= bool(rows)

    def finish(self, summary: Summary) -> None:
        self._file.write(json_end(summary, self._is_begun))
        _end(self._file, summary)


class TablePrinter(Writer):
    """A column widens when a longer value comes."""

    def __init__(self, file: TextIO) -> None:
        self._file, self.is_on_screen = file, file.isatty()
        self._widths, self._count = [0, 0, 0, 5, 5, 5, 5], 0

    def add(self, result: Prediction, rows: list[Row]) -> None:
        name = f"{result.name}#{result.frame}" if result.video else result.name
        lines: list[tuple[str, ...]] = [COLUMNS] if rows and not self._count else []
        lines += [
            (name, row["label"], f"{row['score']:.4f}", *(f"{x:,.0f}" for x in row["box"]))
            for row in rows
        ]
        for column, cells in enumerate(zip(*lines, strict=True)):
            self._widths[column] = max(self._widths[column], *map(len, cells))
        layout = f"{{:{self._widths[0] or 1}}}"
        layout += "".join(f"  {{:>{width}}}" for width in self._widths[1:]) + "\n"
        self._file.write("".join(layout.format(*line) for line in lines))
        self._file.flush()
        self._count += len(rows)

    def finish(self, summary: Summary) -> None:
        counts = {"Images": summary["images"], "Detections": self._count}
        others = {
            "Dropped frames": summary["dropped_frames"],
            "Problems": len(summary["problems"]),
            "Passed over": len(summary["passed_over"]),
        }
        counts |= {name: count for name, count in others.items() if count}
        self._file.write(" ".join(f"{name}: {count:,}." for name, count in counts.items()))
        _end(self._file, summary)


def _end(file: TextIO, summary: Summary) -> None:
    print(end="" if summary["complete"] else "\n", file=file, flush=True)
