"""`deploy` of a trained model on images that have no labels."""

import shutil
from pathlib import Path

import pytest

from aeroyolo import api, defaults
from aeroyolo.cli.deploy import show
from aeroyolo.pipeline import deploying
from aeroyolo.train.budget import Budget
from tests.support import STORED

pytestmark = pytest.mark.slow


@pytest.fixture
def photos(data):
    for path in [*data.rglob("*.txt"), *data.rglob("*.yaml")]:
        path.unlink()
    return data


def test_agreement_stands_in_for_ap(deploy_tiny, photos, monkeypatch):
    monkeypatch.setattr("aeroyolo.metrics.verdict.LEAST_BOXES", 1)
    result = deploy_tiny()
    found, page = result["results"]["agreement"], Path(result["report"]).read_text()
    assert found["agreement"] > 0.8 and result["verdict"]["kind"] == "ok"
    assert not [name for name in result["results"] if name.startswith("score")]
    for text in ("\n".join(show(result)), page):
        assert f"{found['agreement']:.1%}" in text and "AP50" not in text
    assert "labelled" not in page and "calibration images" in page
    assert deploy_tiny()["steps_run"] == []
    result = deploy_tiny(score_all=True)
    assert result["steps_run"] == ["agreement_calibrated", "agreement_reference", "report"]
    assert "Integer reference" in Path(result["report"]).read_text()


def test_a_model_in_the_place_of_an_export_is_not_replaced(deploy_tiny, photos, tmp_path):
    (tmp_path / "out").mkdir()
    own = Path(shutil.copy(STORED / "float.onnx", tmp_path / "out" / "model.onnx"))
    with pytest.raises(api.UserError, match="replace its own input"):
        deploy_tiny(model=own)
    assert own.read_bytes() == (STORED / "float.onnx").read_bytes()


def test_an_int8_model_is_calibrated_again_in_the_time_of_quantize(
    deploy_tiny, photos, monkeypatch
):
    asked = []
    monkeypatch.setattr(deploying, "share_minutes", lambda *x: asked.append(x) or (None, Budget(0)))
    result = deploy_tiny(model=STORED / "int8.onnx", minutes=None)
    assert asked == [(defaults.QAT_MINUTES, False)]
    assert result["results"]["agreement"]["agreement"] > 0.8


@pytest.mark.parametrize(
    "options", [{"model": None}, {"model": "yolov5p"}, {"alpha": 2}, {"lr": 0.1}]
)
def test_what_must_be_trained_needs_labels(deploy_tiny, photos, options):
    with pytest.raises(api.UserError, match=r"known layout.*give a trained --model"):
        deploy_tiny(**options)
