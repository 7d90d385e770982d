"""Two CPU ranks under torchrun, on loopback."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from aeroyolo.model.load import load_checkpoint

# Rank 0 validates for longer than the ranks may wait for each other's gradients.
SCRIPT = """
import json, os, sys, time
from datetime import timedelta
import safetensors.torch
from aeroyolo import api
from aeroyolo.api import training
from aeroyolo.train import callbacks, crops, ranks, step

data, out = sys.argv[1:]
rank, drawn, slept = os.environ["RANK"], [], []
ranks.STEP_TIMEOUT = timedelta(seconds=12)
callbacks.SAVING = callbacks.VALIDATING = (0.0, 1e9)
draw, update = crops.CropSampler.batch, step.Step.__call__

def validate(dataset, path):
    if not slept:
        slept.append(time.sleep(14))
    return {"ap50": 0.5, "ap": 0.25, "images": 1}

def record(self, batches):
    update(self, batches)
    weights = {k: v.contiguous() for k, v in self._state.live.items() if "running" not in k}
    safetensors.torch.save_file({k: v.clone() for k, v in weights.items()}, f"{out}/weights{rank}")
    if self._state.position.step == 2 and not interrupted:
        interrupted.append(True)
        raise api.UserError("interrupted")

training.validation_scores = validate
crops.CropSampler.batch = lambda self, n, passed: drawn.append(n) or draw(self, n, passed)
step.Step.__call__ = record
for folder, interrupted in (("whole", [True]), ("split", []), ("split", [True])):
    try:
        result = api.train("el-yolov5p", data, f"{out}/{folder}", epochs=1, size=128)
    except api.UserError:
        continue
    with open(f"{out}/{folder}{rank}.json", "w") as file:
        json.dump(result | {"drawn": drawn}, file)
"""


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={port}", *arguments]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.slow
def test_two_ranks_share_the_work_outlast_a_slow_validation_and_resume(scenes, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    log = torchrun(tmp_path / "script.py", scenes, tmp_path).stderr
    first, second = (json.loads((tmp_path / f"whole{n}.json").read_text()) for n in (0, 1))
    steps = first["steps"]
    assert (first.pop("drawn"), second.pop("drawn")) == tuple(
        list(range(rank, 2 * steps, 2)) for rank in (0, 1)
    )
    assert first == second
    assert 1 <= first["epochs"] < 1 + 1.01 / (steps - 1)
    np.testing.assert_equal(
        *(safetensors.numpy.load_file(tmp_path / f"weights{n}") for n in (0, 1))
    )
    whole, split = (
        load_checkpoint(tmp_path / name / "float.safetensors") for name in ("whole", "split")
    )
    np.testing.assert_equal(split.tensors, whole.tensors)
    assert log.count("continuing from step 2") == 1


def test_qat_under_torchrun_prints_one_result(float_checkpoint, scenes, tmp_path):
    arguments = [float_checkpoint, "--data", scenes, "--minutes", "0.4", "-o", tmp_path, "--json"]
    result = json.loads(torchrun("-m", "aeroyolo", "quantize", *arguments).stdout)
    record = load_checkpoint(result["checkpoint"]).training["int8"]
    assert record["batches"] == 2 * result["steps"] > 0
    assert result["scores"]["int8"]["ap50"] > 0.5
