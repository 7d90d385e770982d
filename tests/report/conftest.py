import json
from dataclasses import replace
from pathlib import Path

import matplotlib
import onnx
import pytest

from aeroyolo.data.formats import open_dataset
from aeroyolo.ir.card import CARD_KEY
from aeroyolo.model.load import load_checkpoint
from aeroyolo.report.findings import Findings
from aeroyolo.report.page import write_report
from tests.support.hostile_names import HOSTILE, renamed


@pytest.fixture(scope="session")
def hostile(deployed, scenes, tmp_path_factory):
    """The deployment's paths, dataset and findings, as if its classes had had those names."""
    folder, dataset = tmp_path_factory.mktemp("report"), open_dataset(scenes)
    paths = {key: folder / Path(deployed[key]).name for key in ("float", "onnx", "report")}
    checkpoint, model = load_checkpoint(deployed["float"]), onnx.load(deployed["onnx"])
    dataset.classes = renamed(dataset.classes)
    card = checkpoint.card.model_copy(update={"classes": dataset.classes})
    replace(checkpoint, card=card).save(paths["float"])
    card = card.model_copy(update={"precision": "int8"})
    onnx.helper.set_model_props(model, {CARD_KEY: card.model_dump_json()})
    onnx.save(model, paths["onnx"])
    text = json.dumps(deployed["results"])
    for name, other in HOSTILE.items():
        text = text.replace(f'"{name}":', f"{json.dumps(other)}:")
    findings = Findings(deployed["verdict"], json.loads(text), {}, {}, does_not_fit=False)
    return paths | {"int8": Path(deployed["int8"])}, dataset, findings


@pytest.fixture(scope="session")
def report(hostile):
    with matplotlib.rc_context({"svg.fonttype": "none"}):  # so that a plot's text can be read
        write_report(*hostile)
    return hostile[0]["report"]
