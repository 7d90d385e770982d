"""The suite hides the GPU from itself, so each check here runs as a process of its own."""

import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.export.lift import load_trainable
from aeroyolo.model import network
from aeroyolo.model.load import load_checkpoint
from aeroyolo.quant.network import QuantNetwork
from aeroyolo.quant.recipe import calibrated
from aeroyolo.quant.weights import layer_bits
from aeroyolo.runtime.starters import locate
from aeroyolo.train import callbacks, cuda_graphs, recipe, state

SIZE = "320x256"


def training_and_qat_learn(scenes, out):
    with mock.patch.object(recipe, "NORM_WINDOW", 1.0):  # so that a run this short is replayed
        trained = api.train("el-yolov5n", scenes, out, epochs=50, size=SIZE)
    result = api.quantize(trained["checkpoint"], scenes, out, epochs=10, bits=6)
    assert result["kept"] == "qat"
    assert result["scores"]["int8"]["ap50"] > 0.5
    in_brevitas = api.evaluate(result["checkpoint"], scenes)
    assert in_brevitas["backend"] == "Brevitas (cuda)"
    assert in_brevitas["ap50"] == pytest.approx(result["scores"]["int8"]["ap50"], abs=0.02)


def float16_learns(scenes, out):
    with (
        mock.patch.object(recipe, "training_dtype", lambda device: torch.float16),
        mock.patch.object(recipe, "NORM_WINDOW", 1.0),
    ):
        trained = api.train("el-yolov5n", scenes, out, epochs=50, size=SIZE)
    assert trained["scores"]["float"]["ap50"] > 0.5


def replays_give_the_same_summed_gradients(scenes, out):
    torch.backends.cudnn.deterministic = True
    source = load_trainable(locate("visdrone-n"))
    int8 = calibrated(source, open_dataset(scenes), layer_bits(source.graph, None), 0)
    batches = torch.rand(3, 4, 96, 128, 3, device="cuda").permute(0, 1, 4, 2, 3)
    for module in (network.new_network(source.graph, source.card), QuantNetwork(int8)):
        results = []
        for function in (module.cuda(), cuda_graphs.Replayed(module, module.parameters())):
            module.zero_grad()
            for images in batches:
                sum(head.square().mean() for head in function(images)).backward()
            results.append(torch.cat([p.grad.flatten() for p in module.parameters()]))
        assert torch.dist(*results) < 1e-3 * results[0].norm()


def a_run_resumes_on_either_device(scenes, out):
    update = state.State.update_average

    def interrupt(self, decay):
        update(self, decay)
        if self.position.step == stop:
            raise InterruptedError

    def train():
        return api.train("el-yolov5p", scenes, out, epochs=12, size=SIZE)

    with (
        mock.patch.object(callbacks, "SAVING", (0.0, 1e9)),
        mock.patch.object(state.State, "update_average", interrupt),
    ):
        for stop, on_gpu in ((3, True), (6, False), (9, True)):
            with (
                mock.patch.object(torch.cuda, "is_available", return_value=on_gpu),
                pytest.raises(InterruptedError),
            ):
                train()
            assert state.read_state(next(out.glob("*.resume")))[0].step == stop - 1
    assert train()["epochs"] >= 12


def other_starts_and_recipes_run(scenes, out):
    silu = api.train("lai-yolov5n", scenes, out / "silu", recipe="paper", epochs=2, size=128)
    relu = api.train(silu["checkpoint"], scenes, out / "relu", activation="relu", epochs=2)
    assert load_checkpoint(relu["checkpoint"]).graph["l0_conv"].activation == "relu"
    assert api.train("visdrone-n", scenes, out / "tuned", epochs=2, size=128)["steps"]
    dormant = api.train("yolov5p", scenes, out / "dormant", epochs=4, size=SIZE)
    assert api.sensitivity(dormant["checkpoint"], scenes)["layers"]


CHECKS = (
    training_and_qat_learn,
    float16_learns,
    replays_give_the_same_summed_gradients,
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
