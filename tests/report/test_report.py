"""The report: its answers, and hostile class names."""

import base64
import re
from dataclasses import replace
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.metrics.verdict import judge
from aeroyolo.report import page as report_page
from aeroyolo.report.findings import Findings
from tests.support.hostile_names import HOSTILE, SCRIPT, renamed
from tests.support.synthetic import tiny_graph, tiny_plan


@pytest.fixture
def answers(hostile, tmp_path, monkeypatch):
    """The text of the three answers, for changed results. No picture is drawn."""
    for name in ("pr_curves", "confusion_matrix", "png", "svg_uri", "latency_plot"):
        monkeypatch.setattr(report_page, name, lambda *_: b"")
    monkeypatch.setattr(report_page, "sample_detections", lambda *_: [])
    monkeypatch.setattr(report_page, "plan_figures", lambda _: {"memory": "", "trade_offs": ""})
    paths, dataset, findings = hostile

    def write(skipped=None, does_not_fit=False, **changes):
        changed = {
            step: result | changes.get(step, {}) for step, result in findings.results.items()
        }
        if skipped:
            del changed["fpga"], changed["fpga_check"]
        path = tmp_path / "report.html"
        verdict = judge(changed["score_float"], changed["score_onnx"], is_trained_here=True)
        found = Findings(verdict, changed, skipped or {}, {}, does_not_fit)
        report_page.write_report(paths | {"report": path}, dataset, found)
        sections = re.findall(r"(?s)<section[^>]*>(.*?)</section>", path.read_text())
        return [" ".join(unescape(re.sub("<.*?>", "", text)).split()) for text in sections]

    return write


def test_class_names_are_text_in_the_plots(report):
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', report.read_text())
    trees = [ElementTree.fromstring(base64.b64decode(picture)) for picture in pictures]
    assert not any(tree.findall(".//{*}script") for tree in trees)
    texts = [element.text or "" for tree in trees for element in tree.findall(".//{*}text")]
    for name in list(HOSTILE.values())[:4]:
        assert sum(name[:20] in text for text in texts) == 2  # float's curves, and INT8's


def test_it_first_says_how_accurate_it_is_whether_it_fits_and_how_fast_it_is(answers, hostile):
    results, original = hostile[2].results, {"ap50": 0.5, "ap": 0.3}
    accuracy, fits, speed = answers(score_float=original, score_onnx={"ap50": 0.51, "ap": 0.29})
    assert accuracy.startswith("How accurate is it? 0.5100 AP50 in INT8 measured")
    assert "0.5100 (+0.0100), and AP from 0.3000 to 0.2900 (\N{MINUS SIGN}0.0100)" in accuracy
    assert fits.startswith(f"Does it fit? Yes, in {results['fpga']['memory_bytes'] / 1e6:.2f} MB")
    assert f"{results['bench']['results'][0]['fps']:,.1f} FPS on this CPU measured" in speed
    assert f"estimated {results['fpga']['fps']:,.1f} FPS" in speed


def test_a_model_that_has_not_learned_or_lost_much_in_int8_is_called_that(answers):
    good, poor = {"ap50": 0.5, "ap": 0.3}, {"ap50": 0.022, "ap": 0.006}
    accuracy = answers(score_float=poor, score_onnx=poor)[0]
    assert accuracy.startswith("How accurate is it? It has not learned") and "--weights" in accuracy
    assert "Next: Check the labels with aeroyolo data." in accuracy
    accuracy = answers(score_float=good, score_onnx={"ap50": 0.48, "ap": 0.26})[0]
    assert "INT8 lost too much INT8 lost 13% of the model's AP" in accuracy and "QAT" in accuracy


def test_it_says_how_full_a_board_is_that_has_less_memory_than_the_budget(answers):
    board = {"bram18": 200, "uram": 0, "dsp": 100_000, "lut": 10**7}
    fits = answers(fpga={"board": "ZCU102", "board_resources": board, "bram18": 180})[1]
    assert "90.0% of the ZCU102's BRAM" in fits and "URAM" not in fits


def test_a_design_that_was_refused_differs_from_one_that_was_not_tried(answers):
    skipped = {"fpga": "A library does not fit this Python."}
    assert answers(skipped, does_not_fit=True)[1].startswith("Does it fit? No ")
    assert answers(skipped)[1].startswith("Does it fit? Not known")


@pytest.mark.slow
def test_no_name_reaches_the_hdl_or_the_build_scripts(tmp_path):
    from aeroyolo.fpga.design import write_design

    ints, names = tiny_graph(), (SCRIPT, "=1+1", "[exec false]\n`define x")
    card = ints.card.model_copy(update={"classes": names, "network": SCRIPT})
    ints = replace(ints, card=card)
    write_design(ints, tiny_plan(ints), tmp_path)
    data = (".onnx", ".json", ".bin")
    code = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix not in data]
    assert {".sv", ".v", ".tcl", ".sh"} <= {path.suffix for path in code}
    for path in code:
        assert not re.search(r"<script|=1\+1|exec false", path.read_text()), path


@pytest.mark.slow
def test_no_class_name_reaches_the_training_csv(scenes, tmp_path):
    dataset = open_dataset(scenes)
    dataset.classes = renamed(dataset.classes)
    del dataset.split("train")[8:], dataset.split("val")[2:]
    api.train("yolov5p", dataset, tmp_path, epochs=0.1, size=64)
    (path,) = tmp_path.rglob("*.csv")
    heading, *rows = path.read_text().splitlines()
    assert "ap50" in heading and re.fullmatch(r"[a-z0-9_,]+", heading)
    assert rows and all(float(cell or 0) >= 0 for row in rows for cell in row.split(","))


def test_the_matrix_of_many_classes_shows_those_that_occur():
    counts = np.zeros((1001, 1001), int)
    counts[7, 7], counts[7, 900], counts[1000, 30] = 3, 1, 2
    result = {"per_class": list(map(str, range(1000))), "confusion_matrix": counts, "conf": 0.25}
    axes = report_page.confusion_matrix(result).axes[0]
    assert [x.get_text() for x in axes.get_yticklabels()] == ["7", "30", "900", "background"]
    assert axes.images[0].get_array()[0].tolist() == [0.75, 0, 0.25, 0]
