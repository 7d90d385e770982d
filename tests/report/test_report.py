"""The report: its answers, hostile class names, and the page in a real browser."""

import base64
import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from html import unescape
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import onnx
import pytest

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.ir.card import CARD_KEY
from aeroyolo.model.load import load_checkpoint
from aeroyolo.report import page as report_page
from tests.support.synthetic import tiny_graph, tiny_plan

SCRIPT = "<script>document.title='ran'</script><img src=/stolen>"
# For the four classes that the scenes hold, and for one that they do not.
HOSTILE = {
    "pedestrian": SCRIPT,
    "car": "=1+1",
    "truck": r"$\oops$ {{7*7}}",
    "bus": "_" + "long" * 40,
    "van": '"><script>',
}
WIDTHS = (360, 1200)
# Measures the report in a frame of each width. Scripts in it would run, as it has no sandbox.
PROBE = """<link rel="icon" href="data:,"><body><script>
Promise.all(WIDTHS.map(width => new Promise(done => {
  const frame = Object.assign(document.createElement("iframe"), {width, src: "report.html"});
  frame.height = 800;
  frame.onload = () => {
    const page = frame.contentDocument, all = tag => [...page.querySelectorAll(tag)];
    all("details").forEach(details => details.open = true);
    done({
      title: page.title,
      scripts: page.scripts.length,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      answerTops: all(".answers section").map(x => x.getBoundingClientRect().top),
      pictureWidths: all("img").map(x => x.naturalWidth && x.width),
      deadLinks: all("a").filter(x => !page.querySelector(x.getAttribute("href"))).length,
      names: all("td.name").map(x => x.textContent),
    });
  };
  document.body.append(frame);
}))).then(seen => document.body.textContent = btoa(JSON.stringify(seen)));
</script>""".replace("WIDTHS", str(list(WIDTHS)))


def renamed(classes):
    return tuple(HOSTILE.get(name, name) for name in classes)


@pytest.fixture(scope="module")
def hostile(deployed, scenes, tmp_path_factory):
    """The deployment's paths, dataset and results, as if its classes had had those names."""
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
    return paths | {"int8": Path(deployed["int8"])}, dataset, json.loads(text)


@pytest.fixture(scope="module")
def report(hostile):
    with matplotlib.rc_context({"svg.fonttype": "none"}):  # so that a plot's text can be read
        report_page.write_report(*hostile, skipped={}, failures={})
    return hostile[0]["report"]


@pytest.fixture
def answers(hostile, tmp_path, monkeypatch):
    """The text of the three answers, for changed results. No picture is drawn."""
    for name in ("pr_curves", "confusion_matrix", "png", "svg_uri", "latency_plot"):
        monkeypatch.setattr(report_page, name, lambda *_: b"")
    monkeypatch.setattr(report_page, "sample_detections", lambda *_: [])
    monkeypatch.setattr(report_page, "plan_figures", lambda _: {"memory": "", "trade_offs": ""})
    paths, dataset, results = hostile

    def write(skipped=None, **changes):
        changed = {step: result | changes.get(step, {}) for step, result in results.items()}
        if skipped:
            del changed["fpga"], changed["fpga_check"]
        path = tmp_path / "report.html"
        report_page.write_report(paths | {"report": path}, dataset, changed, skipped or {}, {})
        sections = re.findall(r"(?s)<section>(.*?)</section>", path.read_text())
        return [" ".join(unescape(re.sub("<.*?>", "", text)).split()) for text in sections]

    return write


@contextmanager
def serving(folder):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


def open_in_chromium(url, profile):
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if browser is None:
        pytest.skip("chromium is not on the PATH")
    command = [browser, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
    command += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    command += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command += [f"--user-data-dir={profile}", "--enable-logging=stderr"]
    command += ["--virtual-time-budget=10000", "--dump-dom", url]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)


def test_in_a_browser_it_fits_wide_and_narrow_runs_nothing_and_asks_for_nothing(report, tmp_path):
    shutil.copy(report, tmp_path)
    (tmp_path / "probe.html").write_text(PROBE)
    with serving(tmp_path) as (address, requests):
        done = open_in_chromium(f"{address}/probe.html", tmp_path / "profile")
    assert set(requests) == {"/probe.html", "/report.html"}
    assert "Content Security Policy" not in done.stderr  # it had nothing to block
    narrow, wide = json.loads(base64.b64decode(re.search("<body>([^<]*)", done.stdout)[1]))
    for seen in (narrow, wide):
        assert seen["title"] == "el-yolov5n on scenes"
        assert seen["scripts"] == seen["overflow"] == seen["deadLinks"] == 0
        assert len(seen["pictureWidths"]) >= 14 and min(seen["pictureWidths"]) > 300
        assert seen["names"] == list(HOSTILE.values())[:4]
    assert len(set(wide["answerTops"])) == 1 and len(set(narrow["answerTops"])) == 3
    assert max(narrow["answerTops"]) < 800  # each begins on the first screen


def test_class_names_are_text_in_the_plots(report):
    pictures = re.findall(r'src="data:image/svg\+xml;base64,([^"]*)"', report.read_text())
    trees = [ElementTree.fromstring(base64.b64decode(picture)) for picture in pictures]
    assert not any(tree.findall(".//{*}script") for tree in trees)
    texts = [element.text or "" for tree in trees for element in tree.findall(".//{*}text")]
    for name in list(HOSTILE.values())[:4]:
        assert sum(name[:20] in text for text in texts) == 2  # float's curves, and INT8's


def test_it_first_says_whether_it_fits_how_fast_it_is_and_what_int8_cost(answers, hostile):
    results = hostile[2]
    original = {"ap50": 0.5, "ap": 0.3}
    fits, speed, cost = answers(score_float=original, score_onnx={"ap50": 0.4875, "ap": 0.29})
    assert fits.startswith(f"Does it fit? Yes, in {results['fpga']['memory_bytes'] / 1e6:.2f} MB")
    assert f"{results['bench']['results'][0]['fps']:,.1f} FPS on this CPU measured" in speed
    assert f"estimated {results['fpga']['fps']:,.1f} FPS" in speed
    assert cost.startswith("What did INT8 cost? \N{MINUS SIGN}0.0125 AP50 measured")
    cost = answers(score_float=original, score_onnx={"ap50": 0.51, "ap": 0.29})[2]
    assert "cost? \N{MINUS SIGN}0.0100 AP measured" in cost


def test_it_says_how_full_a_board_is_that_has_less_memory_than_the_budget(answers):
    board = {"bram18": 200, "uram": 0, "dsp": 100_000, "lut": 10**7}
    fits = answers(fpga={"board": "ZCU102", "board_resources": board, "bram18": 180})[0]
    assert "90.0% of the ZCU102's BRAM" in fits and "URAM" not in fits


def test_a_design_that_was_refused_differs_from_one_that_was_not_tried(answers):
    with pytest.raises(api.UserError) as refusal:
        api.plan("yolov5p", size=64, budget="1KB")
    assert answers(skipped={"fpga": str(refusal.value)})[0].startswith("Does it fit? No ")
    assert answers(skipped={"fpga": "FINN is missing."})[0].startswith("Does it fit? Not known")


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
