"""Each command on each kind of bad input: one message, no traceback, and no file changed."""

import resource
import shlex
import signal
import time
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest
from typer.testing import CliRunner

from aeroyolo.cli import app
from aeroyolo.train import callbacks
from aeroyolo.train.state import State
from tests.support.bad_files import BAD_FILES, STORED

GOOD = {
    "model": STORED / "float.safetensors",
    "int8": STORED / "int8.onnx",
    "data": STORED / "dataset",
    "design": STORED / "fpga-2",
    "results": STORED / "predictions.json",
    "out": "out",
    "size": 64,
    "board": "KV260",
    "bits": 8,
    "seed": 0,
}
COMMANDS = [
    "data {data}",
    "info {model} --size {size}",
    "train {model} --data {data} --epochs 1 --size {size} --seed {seed} -o {out}",
    "train yolov5p --weights {model} --data {data} --epochs 1 -o {out}",
    "quantize {model} --data {data} --bits {bits} --board {board} --size {size} -o {out}",
    "sensitivity {model} --data {data} --seed {seed} -o {out}",
    "plan {model} --board {board} --size {size} -o {out}",
    "export {model} --to onnx --size {size} -o {out}/a.onnx",
    "export {int8} --to qonnx --size {size} -o {out}/a.onnx",
    "export {int8} --to fpga --board {board} --size {size} -o {out}",
    "simulate {design}",
    "synthesise {design}",
    "eval {model} --data {data} --size {size} -o {out}",
    "eval --predictions {results} --data {data} -o {out}/a.json",
    "deploy --model {model} --data {data} --bits {bits} --size {size} --seed {seed} -o {out}",
    "deploy --data {data} --board {board} -o {out}",
    "demo -o {out}",
]
BAD_MODELS = {
    **{f"missing.{kind}": "does not exist" for kind in ("safetensors", "onnx", "pt")},
    **{f"empty.{kind}": "is empty" for kind in ("safetensors", "onnx", "pt")},
    **dict.fromkeys(("cut.safetensors", "image.safetensors"), "not an aeroyolo checkpoint"),
    **dict.fromkeys(("cut.onnx", "image.onnx"), "not an ONNX file"),
    **dict.fromkeys(("cut.pt", "image.pt", "bytes.pt"), "not a checkpoint of YOLOv5"),
    **dict.fromkeys(("newer.safetensors", "newer.onnx"), "version 99, and this aeroyolo reads"),
    **dict.fromkeys(("huge.safetensors", "huge.onnx"), "the limit is 2,000,000,000"),
    **dict.fromkeys(("header.safetensors", "tensor.safetensors"), "or is damaged"),
    **dict.fromkeys(("tensor.onnx", "float-tensor.onnx"), "1099511627776"),
    **dict.fromkeys(("strides.safetensors", "strides.onnx"), "its card has the strides"),
    **dict.fromkeys(("nan.safetensors", "nan.onnx"), "a value that is not finite"),
    "notes.txt": ".safetensors",
    "folder.onnx": "not an FPGA folder",
    "visdrone-m": "Did you mean visdrone-n?",
    "trap.pt": "holds no model",
    "foreign.onnx": "holds no whole network",
    "anchors.safetensors": "2 strides, but anchors for 1",
    "anchors.onnx": "1 anchors and 2 classes do not fit the 21 channels",
    "classes.safetensors": "3 anchors and 1 classes do not fit the 21 channels",
    "size.safetensors": "multiple of 32",
    "size.onnx": "at its card's 96x64",
    "side.safetensors": "from 32 to 4096",
    "loop.safetensors": "down1 does not fit the layers that it reads",
    "name.safetensors": "cannot be named 'a b;'",
    "lacking.safetensors": "no tensor stem.bias",
    "shape.safetensors": "stem.bias has the shape (1,)",
    "scale.safetensors": "stem.scale holds 0",
    "bits.safetensors": "weights of 32 bits",
    "outside.onnx": "weights in other files",
    "channels.safetensors": "the limit is 200,000",
    "window.safetensors": "limit of 255 cells",
    "many.safetensors": "at most 10000",
    "many.pt": "the limit is 10,000",
    "objects.pt": "limits of 20,000,000 bytes",
}
# By the slot in a command: each bad value, and what the message says beside the value itself.
BAD_VALUES = {
    "model": BAD_MODELS,
    "int8": BAD_MODELS,
    "data": {
        "missing": "does not exist",
        "notes.txt": "not a folder, a data.yaml or a COCO .json",
        "empty.json": "not COCO labels",
        "empty-data": "no dataset in a known layout",
        "cut-labels": "not COCO labels",
        "huge-labels": "the limit is 20,000,000",
        "huge-class": "limit of 10,000 classes",
        "huge-count": "limit of 10,000 classes",
        "yaml-aliases": "train must be a path or a list of paths",
        "yaml-depth": "is not YAML",
    },
    "design": {
        "missing": "not an FPGA folder",
        "notes.txt": "not an FPGA folder",
        "cut-design": "is damaged: Invalid JSON",
        "stopped-design": "cycles_per_frame: Input should be greater than 0",
        "boardless-design": "no board 'U255'",
        "planless-design": "its plan has no layer",
        "newer-design": "Upgrade aeroyolo",
    },
    "results": {
        "missing.json": "does not exist",
        "pipe.json": "is not a file",
        **dict.fromkeys(("empty.json", "cut.json", "image.json"), "not COCO results"),
        "huge.json": "the limit is 4,000,000,000",
    },
    "bits": {
        "missing.json": "does not exist",
        **dict.fromkeys(("empty.json", "results.json"), "not a JSON object of layers and bits"),
        "bits.json": "not '3' for 'stem'",
        "huge.json": "the limit is 1,000,000",
    },
    "out": {"notes.txt": "cannot be written", "notes.txt/below": "cannot be written"},
    "size": {"100": "multiple of 32", "8192": "to 4096", "wide": "should look like 640"},
    "board": {"U255": "Did you mean U250?"},
    "seed": {"-1": "seed must be 0 or more"},
}
# These spoil one image of the validation split, so `data` lists them and `sensitivity` goes on.
BAD_IMAGES = {
    "cut-image": "c.jpg: cannot be read",
    "huge-image": "c.jpg: has too many pixels",
    "image-as-labels": "c.txt, line 1: it holds",
    "xml-entities": "c.XML, line 1: ",
}
OTHER_MISTAKES = {
    **dict.fromkeys(
        (
            *("info el-yolo5s", "plan el-yolo5s", "export el-yolo5s --to fpga -o out"),
            *(f"{x} el-yolo5s --data {{data}} -o out" for x in ("train", "deploy --model")),
        ),
        "Did you mean el-yolov5s?",
    ),
    **{
        f"{command} {name}": message
        for command in ("data", "train {model} -o out --data", "eval {model} --data")
        for name, message in BAD_IMAGES.items()
    },
    "eval {int8} --data other-classes": "the model lacks: van",
    "quantize {model} --data other-classes -o out": "the model lacks: van",
    "deploy --model {model} --minutes 0 --data other-classes -o out": "the model lacks: van",
    "deploy --minutes 0 --data {data} -o out": "it must be trained first",
    "info yolov5s --classes 10001": "from 1 to 10000",
    f"train {{model}} --data {{data}} --seed {2**64} -o out": "seed must be at most",
    f"eval {{model}} --data {{data}} --max-detections {2**64}": "up to 1,000,000,000",
    "eval --predictions far.json --data {data}": "[0].bbox[0]: Input should be less than",
    "eval --predictions large.json --data {data}": "not enough memory",
    "deploy --model {model} --data {data} -o newer-steps": "Upgrade aeroyolo",
    "deploy --model {model} --data {data} -o cut-steps": "steps.json is damaged",
    "deploy --model {model} --data {data} -o odd-steps": "steps.onnx: Input should be",
    "export {int8} --to fpga -o newer-design": "Upgrade aeroyolo",
    "export {int8} --to onnx -o foreign.onnx": "exists and holds something other than",
    "export {int8} --to qonnx -o folder.onnx": "exists and holds something other than",
    "eval {int8} --data {data} -o taken-scores": "exists and holds something other than",
    "eval {int8} --data {data} -o taken-predictions": "exists and holds something other than",
    "eval --predictions results.json --data {data} -o results.json": "replace its own input",
    "sensitivity {model} --data {data} -o taken-sensitivity": "exists and holds something",
    "plan {model} -o taken-plan": "exists and holds something other than",
    "export {int8} --to fpga -o taken-plan": "exists and holds something other than",
    "demo -o taken-scenes": "exists and holds something other than",
}
SPARE_BYTES = 1_500_000_000


@pytest.fixture(scope="module")
def bad_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    for name, make in BAD_FILES.items():
        make(folder / name)
    return folder


@pytest.fixture
def refusal(bad_files, monkeypatch):
    """Runs a command that must fail and change no file, and gives all that it printed."""
    monkeypatch.chdir(bad_files)

    def files():
        return {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file()}

    def run(line, **values):
        words = [word.format(**GOOD | values) for word in shlex.split(line)]
        with memory_cap():
            result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == 1, result.output
        return result.output

    before = files()
    yield run
    assert files() == before
    assert not Path("code-was-run").exists()


@contextmanager
def memory_cap():
    limits = resource.getrlimit(resource.RLIMIT_AS)
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + SPARE_BYTES, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


@pytest.mark.parametrize(
    ("line", "slot"),
    [(line, slot) for line in COMMANDS for slot in BAD_VALUES if f"{{{slot}}}" in line],
)
def test_a_bad_value_is_named_in_one_line(refusal, line, slot):
    causes = BAD_VALUES[slot]
    if slot == "data" and line.startswith(("quantize", "sensitivity", "deploy --model")):
        causes = causes | {"empty-data": "no images and no videos"}  # as they need no labels
    for value, cause in causes.items():
        message = refusal(line, **{slot: value}).splitlines()[-1]
        assert message.startswith("Error: ") and value in message and cause in message, message


@pytest.mark.parametrize("line", OTHER_MISTAKES)
def test_other_mistakes(refusal, line):
    errors = [text for text in refusal(line).splitlines() if text.startswith("Error: ")]
    assert OTHER_MISTAKES[line] in errors[0]


@pytest.mark.parametrize(
    ("name", "cause"), [("newer-run", "Upgrade aeroyolo"), ("cut-run", "is damaged. Remove it")]
)
def test_a_run_that_cannot_continue_is_refused_and_kept(name, cause, tmp_path):
    BAD_FILES[name](tmp_path)
    [state] = tmp_path.iterdir()
    content = state.read_bytes()
    words = ["train", GOOD["model"], "--data", GOOD["data"], "--epochs", 5, "-o", tmp_path]
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 1 and cause in result.output.splitlines()[-1]
    assert state.read_bytes() == content
    assert {path.name for path in tmp_path.iterdir()} <= {state.name, "steps.json"}


@pytest.fixture
def ctrl_c():
    """A shell's background job ignores the signal."""
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, handler)


def test_ctrl_c_gives_one_message_and_training_continues_later(ctrl_c, tmp_path, monkeypatch):
    def save_and_interrupt(state, path):
        save(state, path)
        ctrl_c()

    words = ["train", GOOD["model"], "--data", GOOD["data"], "--epochs", 3, "-o", tmp_path]
    train, save = partial(CliRunner().invoke, app, list(map(str, words))), State.save
    with monkeypatch.context() as patch:
        patch.setattr(callbacks, "SAVING", (0.0, 1.0))
        patch.setattr(State, "save", save_and_interrupt)
        result = train()
    assert result.exit_code == 130
    assert result.output.splitlines()[-1].startswith("Interrupted.")
    assert "continuing from step 1" in train().output


def test_ctrl_c_is_not_lost_in_a_library_that_catches_everything(ctrl_c, tmp_path, monkeypatch):
    def job():
        import_module("greedy")
        time.sleep(60)

    source = "import signal\ntry: signal.raise_signal(signal.SIGINT)\nexcept: pass"
    (tmp_path / "greedy.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("aeroyolo.api.doctor", job)
    assert CliRunner().invoke(app, ["doctor"]).exit_code == 130
