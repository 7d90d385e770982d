"""`eval -o` replaces its own files, and nobody else's."""

import io
import json
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from PIL import Image

from aeroyolo import api
from aeroyolo.files import locked_folder
from aeroyolo.report.canvas import encode
from aeroyolo.report.score_plots import confusion_matrix, pr_curves
from tests.support.layouts import LAYOUTS, write

STORED = Path(__file__).parents[1] / "stored"
THEIR_RESULTS = (
    '[{"image_id": "c", "category_id": 5, "bbox": [1.5, 2.0, 8.0, 9.0], "score": 0.91234}]'
)
THEIR_ROW = "1.5,2.0,8.0,9.0,0.91234,5,-1,-1\n"


def archive(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as opened:
        for name, text in members.items():
            opened.writestr(name, text)
    return content.getvalue()


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    data = LAYOUTS["visdrone"](tmp_path_factory.mktemp("data"))
    Image.effect_noise((200, 100), 80).save(data / "VisDrone2019-DET-val/images/c.jpg")
    return lambda out, **options: api.evaluate("visdrone-n", data, size=64, out=out, **options)


@pytest.fixture(scope="module")
def written(evaluate, tmp_path_factory):
    out = tmp_path_factory.mktemp("scores")
    evaluate(out)
    return out


@pytest.mark.parametrize("beside_ours", [False, True])
@pytest.mark.parametrize(
    "name",
    [
        *("scores.json", "predictions.json", "submission.zip", "submission/c.txt"),
        *("pr_curves.png", "confusion_matrix.png"),
    ],
)
def test_other_peoples_files_are_never_replaced(name, beside_ours, evaluate, written, tmp_path):
    if beside_ours:
        shutil.copytree(written, tmp_path, dirs_exist_ok=True)
    theirs = {
        "scores.json": json.dumps({"ap": 0.5}, indent=1),
        "predictions.json": THEIR_RESULTS,
        "submission.zip": archive({"c.txt": THEIR_ROW}),
        "submission/c.txt": THEIR_ROW,
    }
    write(tmp_path / name, theirs.get(name) or encode(Figure(), "png"))
    before = files_in(tmp_path)
    with pytest.raises(api.UserError, match=f"{name} exists and holds something other than"):
        evaluate(tmp_path)
    assert files_in(tmp_path) == before


def test_nor_is_a_results_file_that_is_named_directly(evaluate, tmp_path):
    with pytest.raises(api.UserError, match="other than results"):
        evaluate(write(tmp_path / "theirs.json", THEIR_RESULTS))
    earlier = shutil.copy(STORED / "predictions.json", tmp_path)
    for _ in range(2):
        assert evaluate(earlier)["files"] == [earlier]


@pytest.mark.slow
def test_its_own_files_are_replaced_and_no_stale_submission_stays(evaluate, written, tmp_path):
    shutil.copytree(written, tmp_path, dirs_exist_ok=True)
    write(tmp_path / "submission" / "notes.txt", "mine")
    evaluate(tmp_path, split="train")
    assert json.loads((tmp_path / "scores.json").read_text())["split"] == "train"
    assert {x.stem for x in (tmp_path / "submission").iterdir()} == {"a", "b", "notes"}


@pytest.mark.slow
def test_files_from_before_the_marks_are_replaced(evaluate, tmp_path):
    for name in ("scores.json", "predictions.json"):
        shutil.copy(STORED / name, tmp_path)
    scores = json.loads((STORED / "scores.json").read_text())
    for plot in (pr_curves, confusion_matrix):
        write(tmp_path / f"{plot.__name__}.png", encode(plot(scores), "png"))
    write(tmp_path / "submission.zip", archive({"c.txt": THEIR_ROW}))
    write(tmp_path / "submission/c.txt", THEIR_ROW)
    write(tmp_path / "submission/a.txt", "1.5,2.0,8.0,9.0,0.9123456,5,-1,-1\n")  # another split's
    before = files_in(tmp_path)
    evaluate(tmp_path)
    assert [x.name for x, content in files_in(tmp_path).items() if before[x] == content] == [
        "a.txt"
    ]


def test_a_folder_that_another_run_is_writing_is_refused(evaluate, tmp_path):
    with locked_folder(tmp_path), ThreadPoolExecutor(1) as other:
        assert "Another run" in str(other.submit(evaluate, tmp_path).exception())
