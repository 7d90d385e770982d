import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from aeroyolo import api
from aeroyolo.cli import COMMANDS, app
from aeroyolo.data.formats import open_dataset
from aeroyolo.runtime.images import encode_jpeg, read_image
from tests.support import STORED

FILES = {
    "float": "float.safetensors",
    "int8": "int8.safetensors",
    "onnx": "int8.onnx",
    "qonnx": "int8.qonnx.onnx",
    "engine": "int8.engine",
    "fpga": "fpga-2",
    "data": "dataset",
    "images": "dataset/val",
}


@pytest.fixture
def aeroyolo(tmp_path_factory, tmp_path):
    out = shutil.copytree(STORED, tmp_path_factory.mktemp("stored"), dirs_exist_ok=True)
    names = {key: out / name for key, name in FILES.items()} | {"out": out, "tmp": tmp_path}
    (tmp_path / "cut.onnx").write_bytes(names["onnx"].read_bytes()[:5000])
    (tmp_path / "cut.safetensors").write_bytes(names["int8"].read_bytes()[:-9])
    (tmp_path / "empty.onnx").touch()
    return lambda line: CliRunner().invoke(
        app, [word.format(**names) for word in shlex.split(line)]
    )


@pytest.mark.parametrize(
    ("line", "keys"),
    [
        ("data {data} --split val", "images boxes classes"),
        ("info el-yolov5s --classes 20", "parameters gmacs"),
        ("info {onnx}", "parameters gmacs"),
        ("train yolov5p --data {data} --epochs 0.1 --size 64 -o {tmp}", "checkpoint"),
        ("quantize {float} --data {data} --minutes 0 -o {tmp}", "checkpoint"),
        ("export {int8} --to qonnx -o {tmp}/q.onnx", "path"),
        ("export {onnx} --to tensorrt -o {tmp}/a.engine", "convolutions int8_convolutions"),
        (
            "export {onnx} --to fpga --board KV260 --budget 3MB --dsp 40 --size 64 -o {tmp}/f",
            "memory_bytes dsp cycles_per_frame latency_cycles",
        ),
        ("plan yolov5p --size 64 --fps 5000", "memory_bytes dsp cycles_per_frame latency_cycles"),
        ("predict {fpga} {images}/val0.png --conf 0.1", "detections"),
        ("eval {onnx} --data {data}", "ap ap50 ap75 ap_small ap_medium ap_large"),
        pytest.param("bench {onnx} {float} --seconds 0.1", "results", marks=pytest.mark.slow),
        ("doctor", "train tensorrt fpga"),
    ],
)
def test_commands_print_json_or_text(aeroyolo, line, keys):
    assert set(json.loads(aeroyolo(line + " --json").stdout)) >= set(keys.split())
    text = aeroyolo(line)
    assert text.exit_code == 0
    assert text.stdout.strip()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("info el-yolo5s", "Did you mean el-yolov5s?"),
        ("data {tmp}", "no dataset in a known layout"),
        ("data {data} --split vall", "has no vall split, only: train, val"),
        ("info {engine}", "would end in .safetensors"),
        ("bench {tmp}", "not an FPGA folder"),
        ("deploy --data {data} --board U255 -o {tmp}/out", "Unknown board"),
        ("deploy --data {data} --size 100 -o {tmp}/out", "multiple of 32"),
        ("deploy --data {data} --minutes -1 -o {tmp}/out", "minutes must be 0 or more"),
        ("deploy --data {data} -o {tmp}/empty.onnx/out", "cannot be written"),
        ("train el-yolov5n --data {data} --minutes 1 --epochs 1 -o {tmp}", "not both"),
        ("train el-yolov5n --data {data} --recipe papers -o {tmp}", "Did you mean paper?"),
        ("train el-yolov5n --data {data} --cache-gb 0 -o {tmp}", "must be above 0"),
        ("quantize {int8} --data {data} -o {out}", "replace its own input"),
        ("quantize {float} --data {data} --bits 3 -o {tmp}", "4 to 8 bits, not '3'"),
        ("quantize {float} --data {data} --bits l99_*=4 -o {tmp}", "No layer matches 'l99_*'"),
        ("quantize {float} --data {data} --board U255 -o {tmp}", "Unknown board"),
        ("export {float} --to fpga -o {tmp}/f", "aeroyolo quantize"),
        ("export {int8} --to onnx -o {float}", "should end in .onnx"),
        ("export {onnx} --to qonnx -o {onnx}", "the model itself"),
        ("eval {tmp}/cut.onnx --data {data}", "damaged"),
        ("eval {tmp}/cut.safetensors --data {data}", "damaged"),
        ("eval {tmp}/empty.onnx --data {data}", "is empty"),
        ("predict {qonnx} {images}", "Quant node"),
        ("predict {engine} {images} --size 96", "is fixed at"),
        ("predict {onnx} {tmp}/empty.onnx", "not an image"),
        ("predict {onnx} {images} --conf 25", "from 0 to 1"),
        ("bench {tmp}/missing.onnx", "does not exist"),
    ],
)
def test_a_mistake_gets_one_message(aeroyolo, line, message):
    result = aeroyolo(line)
    assert isinstance(result.exception, SystemExit)
    assert result.exit_code == 1
    assert message in result.output


def test_predict_gives_boxes_in_the_sources_pixels_and_overwrites_no_image(
    deployed, scenes, tmp_path
):
    sample = open_dataset(scenes).split("val")[0]
    source = encode_jpeg(read_image(sample.path).repeat(3, axis=0).repeat(3, axis=1))
    (tmp_path / "large.jpg").write_bytes(source)
    result = api.predict(deployed["onnx"], tmp_path, out=tmp_path)
    best = result["detections"][0]
    assert np.abs(3 * sample.boxes - best["box"]).max(axis=1).min() < 12
    assert (tmp_path / "large.jpg").read_bytes() == source
    assert read_image(tmp_path / "large.jpg.boxes.jpg").shape == (768, 960, 3)
    assert json.loads((tmp_path / "detections.json").read_text()) == result


def test_a_device_predicts_scores_times_and_builds_without_torch(deployed, scenes, tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "brevitas", "onnxsim", "finn", "matplotlib", "jinja2"]))
from aeroyolo import api
model, data, out = sys.argv[1:]
assert api.predict(model, data + "/val/images")["detections"]
assert api.evaluate(model, data)["ap50"] > 0.4
assert api.bench(model, seconds=0.1, threads=1)["results"][0]["fps"] > 0
assert api.export(model, "tensorrt", out + "/a.engine")["int8_convolutions"] == 83
api.train("el-yolov5n", data, out)
"""
    command = [sys.executable, "-c", script, deployed["onnx"], scenes, tmp_path]
    error = subprocess.run(command, capture_output=True, text=True).stderr
    assert error.strip().endswith("aeroyolo install train")


def test_help_lists_every_command_and_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "aeroyolo", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in result.stdout for name in COMMANDS)
    assert "numpy" not in result.stderr


def test_ctrl_c_while_the_program_loads_prints_nothing(tmp_path):
    (tmp_path / "typer.py").write_text("raise KeyboardInterrupt")
    command = [sys.executable, "-m", "aeroyolo", "doctor"]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (130, "")


def test_a_reader_that_stops_early_causes_no_message():
    command = [sys.executable, "-m", "aeroyolo", "predict", STORED / "int8.onnx"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*command, STORED / "dataset/val/val0.png"], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)
