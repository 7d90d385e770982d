"""What `eval -o` writes. Other tools use the same names, so only our own files are replaced.

Each file carries a mark. Those of releases before the marks are known by their exact form.
"""

import json
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from aeroyolo.data import visdrone
from aeroyolo.data.dataset import Dataset
from aeroyolo.errors import UserError
from aeroyolo.extras import EXTRAS
from aeroyolo.files import require_writable, write_atomically, write_json
from aeroyolo.metrics.evaluation import Evaluation
from aeroyolo.metrics.result_files import MARK, RESULTS_MARK, write_coco_results, write_submission
from aeroyolo.progress import say

SCORES, PREDICTIONS = "scores.json", "predictions.json"
SUBMISSION, ARCHIVE = "submission", "submission.zip"
CURVES, MATRIX = "pr_curves.png", "confusion_matrix.png"
SAMPLED_BYTES = 20_000
# Other tools order the keys otherwise, or round a score to other than seven places.
UNMARKED_RESULT = re.compile(
    rb'\{"image_id": [^{}]+, "category_id": [^{}]+, "bbox": \[(?:\d+\.\d{1,3}(?:, |\])){4}, '
    rb'"score": [01]\.(\d{1,7})(?:, "held_out": true)?\}'
)
UNMARKED_ROW = re.compile(rb"^(?:\d+\.\d{1,3},){4}[01]\.(\d{1,7}),\d+,-1,-1\n", re.MULTILINE)
UNMARKED_DPI, UNMARKED_CURVES_WIDTH = 120, 648
WRITTEN_FROM_MEMORY = 0o600 << 16  # the attributes that `ZipFile.writestr` gives a member


def is_results_file(out: Path) -> bool:
    return out.suffix.lower() == ".json"


def require_own(out: Path, dataset: Dataset, predictions: Path | None) -> None:
    """Refuse if writing to `out` would replace a file that `eval` did not write."""
    if is_results_file(out):
        if predictions and out.resolve() == predictions.resolve():
            raise UserError(f"This would replace its own input, {out}. Choose another -o.")
        require_writable(out.parent)
        return _require(out, "results", _is_own_results)
    _require(out / SCORES, "scores", _is_own_scores)
    if predictions is None:
        _require(out / PREDICTIONS, "results", _is_own_results)
    for name in () if EXTRAS["plot"].missing else (CURVES, MATRIX):
        _require(out / name, "a plot", _is_own_plot)
    if dataset.format == visdrone.NAME:
        _require_own_submission(out, dataset)
    return None


def _require_own_submission(out: Path, dataset: Dataset) -> None:
    require_writable(out / SUBMISSION)
    _require(out / ARCHIVE, "a submission", _is_own_archive)
    archived = set(_archived_files(out / ARCHIVE))

    def is_own(file: Path) -> bool:
        return file in archived or _has_our_form(file, UNMARKED_ROW, b"\n")

    for sample in (sample for split in dataset.splits.values() for sample in split.samples):
        _require(out / SUBMISSION / f"{sample.path.stem}.txt", "a submission", is_own)


def write_scores(out: Path, done: Evaluation, predictions: Path | None) -> list[Path]:
    """`predictions` is the file that the detections came from, if any."""
    require_own(out, done.dataset, predictions)  # again, as scoring may have taken long
    name, dataset = done.scores["split"], done.dataset
    split, is_held_out = dataset.splits[name], bool(dataset.held_out) and name in ("train", "val")
    if is_results_file(out):
        return [write_coco_results(out, split, done.detections, is_held_out)]
    paths = [write_json(out / SCORES, done.scores)]
    if predictions is None:
        paths.append(write_coco_results(out / PREDICTIONS, split, done.detections, is_held_out))
    if dataset.format == visdrone.NAME:
        _remove_submission(out)
        paths.append(write_submission(out / SUBMISSION, split, done.detections))
    if EXTRAS["plot"].missing:
        say(f"The plots' numbers are in {SCORES}. {EXTRAS['plot'].advice}")
        return paths
    from aeroyolo.report.score_plots import confusion_matrix, png, pr_curves

    plots = {CURVES: pr_curves, MATRIX: confusion_matrix}
    return paths + [write_atomically(out / x, png(plot(done.scores))) for x, plot in plots.items()]


def _remove_submission(out: Path) -> None:
    """The archive vouches for the text files, so they go before it does."""
    for file in _archived_files(out / ARCHIVE):
        file.unlink()
    (out / ARCHIVE).unlink(missing_ok=True)


def _require(path: Path, kind: str, is_own: Callable[[Path], bool]) -> None:
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_own(path))):
        raise UserError(
            f"{path} exists and holds something other than {kind} from `aeroyolo eval`. "
            "Move it, or write elsewhere."
        )


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(SAMPLED_BYTES)


def _is_own_scores(path: Path) -> bool:
    try:
        is_likely = _start(path).startswith(b'{\n "ap"')
        return (
            is_likely and {"pr_curves", "images_at_limit"} <= json.loads(path.read_bytes()).keys()
        )
    except (OSError, ValueError):
        return False


def _is_own_results(path: Path) -> bool:
    start = _start(path)
    if start.startswith(RESULTS_MARK.encode()) or start == b"[]":
        return True
    return start.startswith(b"[{") and _has_our_form(path, UNMARKED_RESULT, b"}")


def _has_our_form(path: Path, entry: re.Pattern[bytes], end: bytes) -> bool:
    """Whether each of the first entries matches, and their scores have up to seven places."""
    start = _start(path)
    places = [len(digits) for digits in entry.findall(start)]
    return len(places) == start.count(end) and 7 in places


def _is_own_plot(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as image:
            info, (width, height) = image.info, image.size
    except (OSError, ValueError, Image.DecompressionBombError):
        return False
    if info.get("Description") == MARK:
        return True
    # The matrix is square but for an inch of colour bar.
    excess = width - (UNMARKED_CURVES_WIDTH if path.name == CURVES else height + UNMARKED_DPI)
    is_alike = abs(excess) <= 1 and round(info.get("dpi", (0,))[0]) == UNMARKED_DPI
    return is_alike and _is_own_scores(path.with_name(SCORES))


def _is_own_archive(path: Path) -> bool:
    comment, members = _read_archive(path)
    if comment == MARK.encode():
        return True
    is_alike = {member.external_attr for member in members} == {WRITTEN_FROM_MEMORY}
    is_unpacked = len(_archived_files(path)) == len(members)
    return is_alike and is_unpacked and _is_own_scores(path.with_name(SCORES))


def _archived_files(archive: Path) -> list[Path]:
    """The files in the folder beside it that are still as it has them."""
    folder = archive.with_suffix("")
    present = {file.name: file for file in folder.glob("*.txt") if file.is_file()}
    return [
        file
        for member in _read_archive(archive)[1]
        if (file := present.pop(member.filename, None))
        and file.stat().st_size == member.file_size
        and zlib.crc32(file.read_bytes()) == member.CRC
    ]


def _read_archive(path: Path) -> tuple[bytes, list[zipfile.ZipInfo]]:
    """Its comment and its members."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment, archive.infolist()
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return b"", []
