import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from aeroyolo import api
from aeroyolo.extras import EXTRAS
from aeroyolo.runtime.starters import STARTERS, locate
from tests.support import ROOT

CARD = ROOT / "weights" / "README.md"


@pytest.mark.slow
@pytest.mark.parametrize("name", STARTERS)
def test_a_starter_scores_what_its_card_says(name, real_data):
    assert Path(locate(name)).stat().st_size <= 5_000_000
    [row] = (line for line in CARD.read_text().splitlines() if line.startswith(f"| `{name}`"))
    _, _, data, _, stated, *_ = (cell.strip("` ") for cell in row.split("|"))
    ap50 = api.evaluate(name, real_data / data)["ap50"]
    assert ap50 == pytest.approx(float(stated), abs=0.003)


def test_the_starter_predicts_without_torch(real_data):
    photo = min((real_data / "visdrone" / "VisDrone2019-DET-val" / "images").iterdir())
    script = "import sys; sys.modules['torch'] = None; from aeroyolo.cli import main; main()"
    command = [sys.executable, "-c", script, "predict", "visdrone-n", photo, "--json"]
    result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert {row["label"] for row in result["detections"]} & {"car", "pedestrian"}


def test_the_starter_is_a_model_like_any_other(scenes, tmp_path):
    assert api.info("VisDrone-N")["parameters"] == api.info("el-yolov5n")["parameters"]
    assert api.export("visdrone-n", "qonnx", tmp_path / "q.onnx")["bytes"]
    result = api.train("visdrone-n", scenes, tmp_path, epochs=0.1, size=128)
    assert result["layers_taken"] >= 79


def test_a_missing_starter_names_its_install_command(monkeypatch):
    monkeypatch.setitem(EXTRAS, "weights", replace(EXTRAS["weights"], modules=("not_installed",)))
    with pytest.raises(api.UserError, match="aeroyolo install weights"):
        api.predict("visdrone-n", Path(__file__))
