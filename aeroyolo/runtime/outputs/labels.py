"""YOLO label files, which a labelling tool or `train` can read."""

from pathlib import Path

import numpy as np

from aeroyolo.errors import UserError
from aeroyolo.files import write_atomically
from aeroyolo.runtime.outputs.writer import Destination, FileNames, Row, Writer
from aeroyolo.runtime.prediction import Prediction

NAME_LIST = "classes"


class LabelFiles(Writer):
    """Only into a new folder: even labels that we wrote may have been corrected since."""

    def __init__(self, destination: Destination) -> None:
        self._folder, self._classes = destination.folder / "labels", destination.classes
        if self._folder.exists() and (self._folder.is_file() or any(self._folder.iterdir())):
            raise UserError(
                f"{self._folder} exists, and labels are never replaced. "
                "Choose another -o, or move it."
            )
        self._names, self._name = FileNames(NAME_LIST), ""

    def add(self, result: Prediction, rows: list[Row]) -> None:
        if not self._name:
            names = (" ".join(name.splitlines()) + "\n" for name in self._classes)
            write_atomically(self._folder / f"{NAME_LIST}.txt", "".join(names))
        if result.is_first:
            name = result.file_name
            self._name = self._names.claim(name if result.video else Path(name).stem, name)
        file = f"{self._name}/{result.frame:06}.txt" if result.video else f"{self._name}.txt"
        found = result.detections
        starts, ends = found.boxes[:, :2] / result.size, found.boxes[:, 2:] / result.size
        boxes = np.hstack([(starts + ends) / 2, ends - starts]).tolist()
        lines = (
            "{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(label, *box)
            for label, box in zip(found.labels.tolist(), boxes, strict=True)
        )
        write_atomically(self._folder / file, "".join(lines))
