"""A Jetson with some cores off, where loading ONNX Runtime aborts the process."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.support.nvidia.machine import write_tiny_onnx

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]

ON_ARM = """
import platform, sys
from pathlib import Path
from aeroyolo.__main__ import main
from aeroyolo.cpu import backend
backend.CORES, platform.machine = Path("cpu"), lambda: "aarch64"
main()
"""

# The fake GPU computes in ONNX Runtime, so here it is any other importer that ends the process.
WITH_A_GPU = """
import builtins, os, traceback

def guarded(name, scope=None, *others, load=builtins.__import__, **keywords):
    importer = (scope or {}).get("__name__", "onnxruntime")
    if name.startswith("onnxruntime") and not importer.startswith(("onnxruntime", "tests.")):
        traceback.print_stack()
        os._exit(134)
    return load(name, scope, *others, **keywords)

builtins.__import__ = guarded
import pytest
from aeroyolo import api
from tests.support.nvidia.machine import Machine

Machine(pytest.MonkeyPatch(), "10.3.0")
assert api.doctor()["cuda"]["ready"]
api.export("int8.onnx", "tensorrt", "a.engine")
assert api.predict("a.engine", "data/images", conf=0.001, out="out")
assert api.evaluate("a.engine", "data")["images"]
assert api.bench("a.engine", seconds=0.1)["results"][0]["fps"]
"""


@pytest.fixture
def jetson(tmp_path):
    """Runs a program in a folder that has a model, a dataset and the kernel's lists of cores."""
    write_tiny_onnx(tmp_path)
    files = {
        "cpu/present": "0-11\n",
        "cpu/online": "0-7\n",
        "aborting/onnxruntime.py": "import os; os.abort()",
        "data/labels/a.txt": "0 0.5 0.5 0.2 0.2\n",
        "data/classes.txt": "car\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (tmp_path / "data" / "images").mkdir()
    cv2.imwrite(str(tmp_path / "data/images/a.png"), np.full((32, 64, 3), 90, np.uint8))

    def run(program, *words, aborts=True):
        path = os.pathsep.join([str(ROOT), *(["aborting"] if aborts else [])])
        env = os.environ | {"PYTHONPATH": path, "XDG_CACHE_HOME": str(tmp_path)}
        command = [sys.executable, "-c", program, *words]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


def test_an_engine_is_built_run_scored_and_timed_without_it(jetson):
    done = jetson(WITH_A_GPU, aborts=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "words",
    [
        "export int8.onnx --to tensorrt -o a.engine",
        "eval int8.onnx --data data --backend reference",
    ],
)
def test_commands_that_need_no_gpu_run(jetson, words):
    done = jetson(ON_ARM, *words.split())
    assert done.returncode == 0, done.stderr


def test_the_runner_of_an_fpga_board_loads(jetson):
    done = jetson("import aeroyolo.api, aeroyolo.fpga.board.runner")
    assert done.returncode == 0, done.stderr


def test_doctor_and_an_onnx_file_say_why_not(jetson):
    row = json.loads(jetson(ON_ARM, "doctor", "--json").stdout)["onnxruntime"]
    assert not row["ready"] and "only cores 0-7 of 0-11 are on" in row["problem"]
    done = jetson(ON_ARM, "predict", "int8.onnx", "data/images")
    assert (done.returncode, done.stderr.strip()) == (1, f"Error: {row['problem']}")


def test_a_release_that_survives_runs_the_file(jetson):
    done = jetson(ON_ARM, "predict", "int8.onnx", "data/images", "--json", aborts=False)
    assert json.loads(done.stdout)["backend"] == "ONNX Runtime (cpu)"


def test_with_every_core_on_nothing_is_tried(jetson, tmp_path):
    (tmp_path / "cpu" / "online").write_text("0-11\n")
    assert json.loads(jetson(ON_ARM, "doctor", "--json").stdout)["onnxruntime"]["ready"]
