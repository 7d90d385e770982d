"""What a CUDA graph demands of a step, checked on a CPU by watching its operations."""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from aeroyolo.data.formats import open_dataset
from aeroyolo.errors import UserError
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.start import plan_start
from aeroyolo.quant.recipe import calibrated, run_qat
from aeroyolo.quant.weights import layer_bits
from aeroyolo.train import cuda_graphs, loop, paper, quick
from aeroyolo.train.budget import Budget
from aeroyolo.train.recipe import train_float
from aeroyolo.train.run import Run
from aeroyolo.train.step import Step

pytestmark = pytest.mark.slow

WAITS = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "equal", "lift_fresh")


class Watcher(TorchDispatchMode):
    """Each operation with its tensors' shapes and its other arguments, which a graph would fix."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.namespace == "aten":
            form = tree_map_only(torch.Tensor, lambda x: (x.dtype, *x.shape), (args, kwargs))
            self.seen.append((function.__name__, form))
        return function(*args, **kwargs or {})


@pytest.fixture
def gpu(monkeypatch):
    """The operations of each replay, and those that each step runs outside its graph."""
    inside, outside, take_step = [], [], Step.__call__

    class Capturer:
        def __init__(self, device):
            pass

        def staging(self, size):
            return torch.empty(size, dtype=torch.uint8)

        def run_and_capture(self, step):
            def replay():
                with Watcher() as watcher:
                    step()
                inside.append(watcher.seen)

            step()
            return replay

    def watched(step, batches):
        replays = len(inside)
        with Watcher() as watcher:
            take_step(step, batches)
        if len(inside) > replays:
            outside.append(len(watcher.seen) - len(inside[-1]))

    monkeypatch.setattr(cuda_graphs, "can_capture", lambda device: True)
    monkeypatch.setattr(cuda_graphs, "Capturer", Capturer)
    monkeypatch.setattr(Step, "__call__", watched)
    monkeypatch.setattr(paper, "IMAGES_PER_STEP", 16)
    return inside, outside


def train(scenes, out, epochs, recipe="default", model="el-yolov5p", **options):
    dataset = open_dataset(scenes)
    start = plan_start(model, dataset.classes, size=64, **options)
    return train_float(start, dataset, recipe, Run(Budget(epochs=epochs), out / "float"))


@pytest.mark.parametrize("job", ["default", "paper", "distillation", "qat"])
def test_every_step_is_the_same_graph_and_waits_for_nothing(
    job, gpu, scenes, tmp_path, monkeypatch
):
    if job in ("default", "paper"):
        record = train(scenes, tmp_path, {"default": 0.2, "paper": 0.6}[job], job).training["float"]
    else:
        source = train(scenes, tmp_path / "source", 0.01, activation="silu")
    if job == "distillation":
        record = train(scenes, tmp_path, 0.2, model=source, activation="relu").training["float"]
    elif job == "qat":
        dataset, run = open_dataset(scenes), Run(Budget(epochs=0.2), tmp_path / "int8")
        start = calibrated(source, dataset, layer_bits(source.graph, None), 0)
        record = run_qat(source, start, dataset, run).training["int8"]
    inside, outside = gpu
    assert len(inside) == record["step"] - 1 >= 3
    assert all(seen == inside[0] for seen in inside)
    assert not {name for name, _ in inside[0] if name.startswith(WAITS)}
    assert any(name.startswith("_fused") for name, _ in inside[0])
    assert max(outside) < 10
    assert len(record["losses"]) == 1  # read once, at the end


def test_a_fault_between_readings_is_dated_and_spoils_no_weights(
    gpu, scenes, tmp_path, monkeypatch
):
    calls, healthy = [], quick.loss

    def loss(*arguments):
        calls.append(1)
        return {
            k: x * (torch.nan if len(calls) == 3 else 1) for k, x in healthy(*arguments).items()
        }

    monkeypatch.setattr(quick, "loss", loss)
    monkeypatch.setattr(loop, "CAPTURED_STEPS_A_READING", 5)
    with pytest.raises(UserError, match="the loss at step 2 is not finite"):
        train(scenes, tmp_path, 10)
    assert len(calls) == 5
    [kept] = tmp_path.glob("*.safetensors")
    assert all(np.isfinite(x).all() for x in load_checkpoint(kept).tensors.values())
