"""Every detection in one JSON or CSV file."""

import csv
import io
import json
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path

from aeroyolo.files import replacing, require_replaceable
from aeroyolo.runtime.outputs.writer import Destination, Row, Summary, Writer, naming_errors
from aeroyolo.runtime.prediction import Prediction
from aeroyolo.runtime.sources import CSV_NAME, JSON_NAME

JSON_START = '{"detections": ['
FIRST_RELEASE_STARTS = [f'{{\n "images": {digit}' for digit in range(1, 10)]
CSV_START = "image,frame,seconds,label,score,x1,y1,x2,y2\r\n"
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SPARE_BYTES = 2048  # kept after the last row, so that a full disk has room for the summary


def json_rows(rows: list[Row], is_begun: bool) -> str:
    """With `json_end`, one object with a line for each detection and the summary's keys last."""
    lines = ",\n".join(map(json.dumps, rows))
    return lines and f"{',' if is_begun else JSON_START}\n{lines}"


def json_end(summary: Summary, is_begun: bool) -> str:
    return f"{'' if is_begun else JSON_START}\n], {json.dumps(summary)[1:]}"


class TableFile(Writer, ABC):
    """Begun with the first result, so that a job that gives none leaves an earlier file alone.

    A write that fails, as on a full disk, costs only its own frame.
    """

    def __init__(self, path: Path, *starts: str) -> None:
        require_replaceable(path, "detections", *(start.encode() for start in starts))
        self._path, self._open = path, ExitStack()
        self._file: io.FileIO | None = None
        self._length = 0  # of the whole frames' text

    @abstractmethod
    def text(self, rows: list[Row], is_begun: bool) -> str: ...

    def ending(self, summary: Summary, is_begun: bool) -> str:
        return ""

    def add(self, result: Prediction, rows: list[Row]) -> None:
        text = self.text(rows, self._length > 0)
        if self._file is None:
            with ExitStack() as opening:
                partial = opening.enter_context(replacing(self._path))
                file = opening.enter_context(io.FileIO(partial, "w"))
                self._append(file, text, SPARE_BYTES)
                self._file, self._open = file, opening.pop_all()
        elif text:
            self._append(self._file, text, SPARE_BYTES)

    def finish(self, summary: Summary) -> None:
        if self._file is None:
            return
        failure = None
        with self._open:
            try:
                self._append(self._file, self.ending(summary, self._length > 0))
            except OSError as error:  # only the lists can outgrow the spare bytes
                failure, brief = error, summary.copy()
                brief.update({"complete": False, "problems": [], "passed_over": []})
                self._append(self._file, self.ending(brief, self._length > 0))
            self._file.truncate(self._length)
        if failure:
            raise failure

    def _append(self, file: io.FileIO, text: str, spare: int = 0) -> None:
        content = text.encode(errors="backslashreplace")
        left = content + b" " * spare
        with naming_errors(self._path):
            file.seek(self._length)
            while left:
                left = left[file.write(left) :]
        self._length += len(content)


class JsonFile(TableFile):
    def __init__(self, destination: Destination) -> None:
        starts = (JSON_START + '\n{"image": ', JSON_START + "\n]", *FIRST_RELEASE_STARTS)
        super().__init__(destination.folder / JSON_NAME, *starts)

    def text(self, rows: list[Row], is_begun: bool) -> str:
        return json_rows(rows, is_begun)

    def ending(self, summary: Summary, is_begun: bool) -> str:
        return json_end(summary, is_begun) + "\n"


class CsvFile(TableFile):
    def __init__(self, destination: Destination) -> None:
        super().__init__(destination.folder / CSV_NAME, CSV_START)

    def text(self, rows: list[Row], is_begun: bool) -> str:
        lines = io.StringIO()
        for row in rows:
            place = as_text(row["image"]), row.get("frame"), row.get("seconds")
            found = as_text(row["label"]), f"{row['score']:.5f}", *row["box"]
            csv.writer(lines).writerow([*place, *found])
        return ("" if is_begun else CSV_START) + lines.getvalue()


def as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return "'" + cell if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell
