"""The kinds of file that `predict` can save."""

from collections.abc import Callable, Iterable

from aeroyolo.errors import unknown
from aeroyolo.runtime.outputs.drawings import Drawings
from aeroyolo.runtime.outputs.labels import LabelFiles
from aeroyolo.runtime.outputs.tables import CsvFile, JsonFile
from aeroyolo.runtime.outputs.writer import Destination, Writer

# JSON is last, so that it holds only the frames that every other format has too.
FORMATS: dict[str, Callable[[Destination], Writer]] = {
    "drawn": Drawings,
    "txt": LabelFiles,
    "csv": CsvFile,
    "json": JsonFile,
}


def find_formats(names: str | Iterable[str]) -> list[Callable[[Destination], Writer]]:
    """From names, or from one string with commas between them."""
    wanted = [x.strip().lower() for x in (names.split(",") if isinstance(names, str) else names)]
    for name in wanted:
        if name not in FORMATS:
            raise unknown("format", name, FORMATS)
    return [writer for name, writer in FORMATS.items() if name in wanted]
