"""The suite hides the GPU from itself, so each check here runs as a process of its own."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch

from aeroyolo import api
from aeroyolo.model.load import load_checkpoint
from aeroyolo.train import callbacks, cuda_graphs, loop, recipe, state

SIZE = "320x256"


def training_and_qat_learn(scenes, out):
    trained = api.train("el-yolov5n", scenes, out, epochs=15, size=SIZE)
    result = api.quantize(trained["checkpoint"], scenes, out, epochs=4, bits=6)
    assert result["kept"] == "qat"
    assert result["scores"]["int8"]["ap50"] > 0.5
    in_brevitas = api.evaluate(result["checkpoint"], scenes)
    assert in_brevitas["backend"] == "Brevitas (cuda)"
    assert in_brevitas["ap50"] == pytest.approx(result["scores"]["int8"]["ap50"], abs=0.02)


def float16_learns(scenes, out):
    with mock.patch.object(recipe, "training_dtype", lambda device: torch.float16):
        trained = api.train("el-yolov5n", scenes, out, epochs=15, size=SIZE)
    assert trained["scores"]["float"]["ap50"] > 0.5


def replays_learn_as_single_launches_do(scenes, out):
    """Summed batches, SGD and float32, so that rounding is all that differs."""

    def train(name, epochs):
        result = api.train("yolov5p", scenes, out / name, recipe="paper", epochs=epochs, size=64)
        tensors = load_checkpoint(result["checkpoint"]).tensors
        return np.concatenate([x.ravel() for name, x in tensors.items() if "running" not in name])

    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic = False, True
    with mock.patch.object(recipe, "training_dtype", lambda device: torch.float32):
        start, replayed = train("start", 0.1), train("replayed", 3)
        with mock.patch.object(cuda_graphs, "can_capture", lambda device: False):
            singly = train("singly", 3)
    assert np.linalg.norm(replayed - singly) < 0.05 * np.linalg.norm(singly - start)


def a_run_resumes_on_either_device(scenes, out):
    save = state.State.save

    def interrupt(self, path):
        save(self, path)
        if self.position.step == stop:
            raise InterruptedError

    def train():
        return api.train("el-yolov5p", scenes, out, epochs=3, size=SIZE)

    with (
        mock.patch.object(callbacks, "SAVING", (0.0, 1e9)),
        mock.patch.object(state.State, "save", interrupt),
        mock.patch.object(loop, "CAPTURED_STEPS_A_READING", 1),
    ):
        for stop, on_gpu in ((3, True), (6, False), (9, True)):
            with (
                mock.patch.object(torch.cuda, "is_available", return_value=on_gpu),
                pytest.raises(InterruptedError),
            ):
                train()
            assert state.read_state(next(out.glob("*.resume")))[0].step == stop
    assert train()["epochs"] >= 3


def other_starts_and_recipes_run(scenes, out):
    silu = api.train("lai-yolov5n", scenes, out / "silu", recipe="paper", epochs=2, size=128)
    relu = api.train(silu["checkpoint"], scenes, out / "relu", activation="relu", epochs=2)
    assert load_checkpoint(relu["checkpoint"]).graph["l0_conv"].activation == "relu"
    assert api.train("visdrone-n", scenes, out / "tuned", epochs=2, size=128)["steps"]
    assert api.sensitivity(relu["checkpoint"], scenes)["layers"]


CHECKS = (
    training_and_qat_learn,
    float16_learns,
    replays_learn_as_single_launches_do,
    a_run_resumes_on_either_device,
    other_starts_and_recipes_run,
)


@pytest.mark.gpu
@pytest.mark.parametrize("check", CHECKS)
def test_on_a_gpu(check, gpu_environment, scenes, tmp_path):
    command = [sys.executable, "-m", __name__, check.__name__, scenes, tmp_path]
    done = subprocess.run(command, env=gpu_environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
