"""From `export` to `bench` on a real GPU, with each TensorRT that is installed. No torch.

The suite hides the GPU from itself, so each check runs as a process of its own. It also runs on the
fake GPU, so that it is known to work before it meets a real one.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from aeroyolo import api
from aeroyolo.data.scenes import write_scenes
from aeroyolo.errors import UserError
from aeroyolo.jetson.library import installed_libraries
from aeroyolo.runtime.runner import RunOptions, open_runner
from tests.support.nvidia.machine import Machine, decoded_on_the_host, tiny_network, write_tiny_onnx
from tests.support.synthetic import random_frame

# Mean errors of a box's sides in pixels, and of scores. INT8 rounds a few values differently.
TOLERANCES = {"fp32": (0.01, 1e-5), "fp16": (0.1, 1e-3), "int8": (0.2, 1e-3)}


def every_precision_gives_the_networks_candidates(builder, out):
    for precision, (pixels, score) in TOLERANCES.items():
        kind, size, path = "int8" if precision == "int8" else "float", (256, 128), out / "a.engine"
        model = write_tiny_onnx(out, kind, size)
        api.export(model, "tensorrt", path, precision=precision, batch=3, builder=builder)
        frames = [random_frame(size, seed) for seed in range(7)]
        expected = decoded_on_the_host(*tiny_network(kind, size), frames, 0.0, multi_label=True)
        conf = float(np.quantile(expected[0].scores, 0.99))
        dense, sparse = (open_runner(path, RunOptions(conf=x)) for x in (0.0, conf))
        for frame, outputs, wanted in zip(frames, dense.stream(frames), expected, strict=True):
            found = dense.candidates(outputs, 0.0, True)
            assert np.abs(found.boxes - wanted.boxes).mean() < pixels
            assert np.abs(found.scores - wanted.scores).mean() < score
            best = sparse.candidates(sparse(frame), conf, False)
            np.testing.assert_allclose(best.boxes, dense.candidates(outputs, conf, False).boxes)
        assert 0 < sparse.transfer_seconds < 0.1
        assert sparse.describe()["cuda_graph"]
        dense.close()
        sparse.close()


def the_starter_predicts_scores_and_times_as_its_onnx_file(builder, out):
    scenes, path, size = write_scenes(out / "scenes", train=1, val=2), out / "a.engine", "160x128"
    result = api.export("visdrone-n", "tensorrt", path, size=size, batch=2, builder=builder)
    assert result["int8_convolutions"] == result["convolutions"]
    models = path, "visdrone-n"
    ours, theirs = (
        api.predict(x, scenes / "val" / "images", conf=0.01, size=size)["detections"]
        for x in models
    )
    assert len(ours) == pytest.approx(len(theirs), rel=0.2)
    assert ours[0]["score"] == pytest.approx(theirs[0]["score"], abs=0.05)
    ours, theirs = (api.evaluate(x, scenes, size=size) for x in models)
    assert ours["backend"].startswith("TensorRT")
    assert ours["ap50"] == pytest.approx(theirs["ap50"], abs=0.05)
    assert api.bench(path, seconds=0.05)["results"][0]["fps"] > 0

    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(UserError, match="aeroyolo export visdrone-n"):
        api.bench(path)


CHECKS = (
    every_precision_gives_the_networks_candidates,
    the_starter_predicts_scores_and_times_as_its_onnx_file,
)


@pytest.mark.parametrize("check", CHECKS)
def test_on_the_fake_gpu(check, tmp_path, monkeypatch):
    machine = Machine(monkeypatch)
    check("rtx", tmp_path)
    assert machine.driver.is_clean


@pytest.mark.gpu
@pytest.mark.parametrize("builder", installed_libraries())
@pytest.mark.parametrize("check", CHECKS)
def test_on_a_gpu(check, builder, cuda_environment, tmp_path):
    command = [sys.executable, "-m", __name__, check.__name__, builder, tmp_path]
    done = subprocess.run(command, env=cuda_environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
