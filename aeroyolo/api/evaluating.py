"""`eval`."""

from contextlib import nullcontext
from pathlib import Path

from aeroyolo.data.class_map import ClassMapLike
from aeroyolo.data.formats import DataLike, scan_dataset
from aeroyolo.errors import UserError
from aeroyolo.files import PathLike, locked_folder
from aeroyolo.ir.card import SizeLike
from aeroyolo.metrics.evaluation import Evaluation, Rules, Scores, evaluate_file, evaluate_model
from aeroyolo.report.score_files import is_results_file, require_own, write_scores
from aeroyolo.runtime.bands import BandsLike
from aeroyolo.runtime.tiles import choose_tiling


def evaluate(
    model: PathLike | None,
    data: DataLike,
    *,
    predictions: PathLike | None = None,
    split: str | None = None,
    protocol: str | None = None,
    max_detections: int | None = None,
    conf: float | None = None,
    size: SizeLike | None = None,
    backend: str | None = None,
    tiles: bool = False,
    zoom: float | None = None,
    bands: BandsLike | None = None,
    map_classes: ClassMapLike | None = None,
    out: PathLike | None = None,
) -> Scores:
    """Score a model, or with `model=None` a COCO results file.

    `conf` is the threshold for precision, recall, F1 and the confusion matrix, by default the
    model's own; AP needs none.
    `backend="reference"` runs an INT8 model as the FPGA would, and `"board"` insists on the
    FPGA itself. `out` is a folder for the scores, their plots and the detections, or a `.json`
    file for the detections alone. `tiles` and `zoom` are as in `predict`. `bands` are the model's
    by default. `map_classes` merges, renames or drops the dataset's classes.
    """
    if (model is None) == (predictions is None):
        raise UserError("Give either a model or --predictions.")
    tiling = choose_tiling(tiles, zoom)
    if tiling and model is None:
        raise UserError("--tiles runs a model, so it does not go with --predictions.")
    rules = Rules(split=split, protocol=protocol, max_detections=max_detections, conf=conf)
    given = None if predictions is None else Path(predictions)
    dataset = scan_dataset(data, bands=bands, map_classes=map_classes)

    def run() -> Evaluation:
        if given:
            return evaluate_file(given, dataset, **rules)
        assert model is not None
        return evaluate_model(model, dataset, size=size, backend=backend, tiling=tiling, **rules)

    if out is None:
        return run().scores
    with nullcontext() if is_results_file(out := Path(out)) else locked_folder(out):
        require_own(out, dataset, given)
        done = run()
        return {**done.scores, "files": list(map(str, write_scores(out, done, given)))}
