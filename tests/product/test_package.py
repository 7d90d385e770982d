"""The built package: what it holds, and its base install on a device's Python."""

import json
import os
import subprocess
import sys
import tarfile
from email import message_from_bytes
from pathlib import Path
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement

from aeroyolo import api
from tests.support import ROOT
from tests.support.painted import count_frames, write_latin1_clip

# The oldest releases that pyproject.toml admits, and the newest for Python 3.10.
NUMPY_OF_RESOLUTION = {"lowest-direct": "1.", "highest": "2."}


def output_of(*command, **options) -> str:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    run = subprocess.run(command, capture_output=True, text=True, env=environment, **options)
    assert run.returncode == 0, run.stderr
    return run.stdout


def uv(*arguments) -> None:
    output_of(sys.executable, "-m", "uv", *arguments)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the sdist, which lies beside it."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module", params=NUMPY_OF_RESOLUTION)
def device(request, wheel, tool, tmp_path_factory):
    """Runs a command of the base install, away from the checkout."""
    venv = tmp_path_factory.mktemp("device")
    uv("venv", "--python", tool("python3.10"), venv)
    direct = ["-r", ROOT / "pyproject.toml"]  # or the wheel alone would count as direct
    uv("pip", "install", "--python", venv, "--resolution", request.param, *direct, wheel)
    listing = (
        "import importlib.metadata as m; [print(d.name, d.version) for d in m.distributions()]"
    )
    lines = output_of(venv / "bin" / "python", "-c", listing, cwd=venv).splitlines()
    versions = dict(line.split() for line in lines)
    assert "torch" not in versions
    assert versions["numpy"].startswith(NUMPY_OF_RESOLUTION[request.param])
    return lambda *words: json.loads(output_of(venv / "bin/aeroyolo", *words, "--json", cwd=venv))


def test_the_wheel_holds_every_file_of_the_package_and_no_other(wheel):
    files = (path for path in (ROOT / "aeroyolo").rglob("*") if "__pycache__" not in path.parts)
    expected = {str(path.relative_to(ROOT)) for path in files if path.is_file()}
    assert {Path(name).suffix for name in expected} >= {".sv", ".tcl", ".cpp", ".jinja", ".html"}
    assert {name for name in ZipFile(wheel).namelist() if ".dist-info/" not in name} == expected


def test_the_sdist_leaves_out_the_starter_weights(wheel):
    with tarfile.open(next(wheel.parent.glob("*.tar.gz"))) as sdist:
        folders = {Path(name).parts[1] for name in sdist.getnames() if name.count("/") > 1}
    assert folders == {"aeroyolo", "docs"}


def test_no_requirement_would_look_for_aeroyolo_on_an_index(wheel):
    archive = ZipFile(wheel)
    [name] = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
    lines = message_from_bytes(archive.read(name)).get_all("Requires-Dist")
    assert not [line for line in lines if Requirement(line).name.startswith("aeroyolo")]


def test_a_device_predicts_what_the_host_does(device, deployed, scenes):
    image = scenes / "val" / "images" / "0000.jpg"
    expected = api.predict(deployed["onnx"], image)["detections"]
    found = device("predict", deployed["onnx"], image)["detections"]
    assert len(found) == len(expected) > 0
    for row, host in zip(found, expected, strict=True):
        assert row["label"] == host["label"]
        assert row["box"] == pytest.approx(host["box"], abs=0.5)
        assert row["score"] == pytest.approx(host["score"], abs=0.01)


def test_a_device_reads_and_draws_a_video(device, deployed, tmp_path):
    clip = write_latin1_clip(tmp_path / "clip.mkv")
    result = device("predict", deployed["onnx"], clip, "-o", tmp_path / "out")
    assert (result["problems"], result["complete"]) == ([], True)
    assert count_frames(next((tmp_path / "out").glob("*.mp4"))) == 3


def test_a_device_scores_what_the_host_does(device, deployed, scenes):
    expected = api.evaluate(deployed["onnx"], scenes)
    found = device("eval", deployed["onnx"], "--data", scenes)
    for key in ("ap", "ap50"):
        assert found[key] == pytest.approx(expected[key], abs=0.002)


def test_a_device_times_a_model(device, deployed):
    [result] = device("bench", deployed["onnx"], "--seconds", "0.2")["results"]
    assert result["fps"] > 0
    assert 0 < result["latency_ms"]["p50"] <= result["latency_ms"]["p99"]


def test_a_device_is_told_what_it_lacks(device):
    assert device("doctor")["train"]["install"] == "aeroyolo install train"
