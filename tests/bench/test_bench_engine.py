"""An engine is measured where loading ONNX Runtime would end the process, as on some Jetsons."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT, STORED

# As sitecustomize, so that the process that measures memory gets the same machine. The fake GPU
# itself computes in ONNX Runtime, and only it may import that.
JETSON = """
import builtins, os, pathlib

def guarded(name, scope=None, *others, load=builtins.__import__, **keywords):
    if name.startswith("onnxruntime") and (scope or {}).get("__name__", "").startswith("aeroyolo"):
        os.abort()
    return load(name, scope, *others, **keywords)

builtins.__import__ = guarded
import onnx, pytest
from tests.support.nvidia import machine, runtime

plan = pathlib.Path(os.environ["ENGINE"]).read_bytes()
gpu = machine.Machine(pytest.MonkeyPatch(), "10.3.0")
gpu.plans[plan] = runtime.Plan(onnx.load_model_from_string(plan))
"""


@pytest.mark.slow
def test_neither_bench_nor_its_second_process_imports_onnx_runtime(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(JETSON)
    engine, path = STORED / "int8.engine", os.pathsep.join([str(tmp_path), str(ROOT)])
    env = os.environ | {"PYTHONPATH": path, "ENGINE": str(engine), "XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-m", "aeroyolo", "bench", engine, "--seconds", "0.02", "--json"]
    command += ["--data", STORED / "dataset", "--table", tmp_path / "table.csv"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (row,) = json.loads(done.stdout)["results"]
    assert row["peak_memory_bytes"], done.stderr
    assert row["device_memory_bytes"] and row["accuracy"]["ap50"] > 0.5
