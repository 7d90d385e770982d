import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from aeroyolo import api
from aeroyolo.data.scenes import SCENE_SIZE, write_scenes
from tests.support.synthetic import tiny_graph, tiny_plan

# The fixtures' step counts, and weights that are equal bit for bit, hold on the CPU.
GIVEN_ENVIRONMENT = dict(os.environ)
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    forbidden = os.environ.get("AEROYOLO_FORBID_SKIPS") and not item.get_closest_marker("gpu")
    if report.skipped and forbidden:
        report.outcome, report.longrepr = "failed", f"Only GPU tests may skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def real_data():
    if "AEROYOLO_DATA" not in os.environ:
        pytest.skip("AEROYOLO_DATA does not name the folder of real datasets")
    return Path(os.environ["AEROYOLO_DATA"])


@pytest.fixture(scope="session")
def tool():
    """Finds a program that `make test` installs for the tests alone."""

    def find(name):
        path = Path(sys.prefix, "test-tools", "bin", name)
        return path if path.exists() else pytest.skip(f"`make test` installs {name}")

    return find


def environment_that_passes(probe, reason):
    """With the GPU visible again. Skips if the probe fails there."""
    command = [sys.executable, "-c", probe]
    if subprocess.run(command, env=GIVEN_ENVIRONMENT, capture_output=True).returncode:
        pytest.skip(reason)
    return GIVEN_ENVIRONMENT


@pytest.fixture(scope="session")
def gpu_environment():
    probe = "import torch; assert torch.cuda.is_available()"
    return environment_that_passes(probe, "torch finds no GPU")


@pytest.fixture(scope="session")
def cuda_environment():
    probe = "from aeroyolo.jetson.gpu import find_gpu; find_gpu()"
    return environment_that_passes(probe, "CUDA finds no GPU")


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("data") / "scenes", train=120, val=16)


@pytest.fixture(scope="session")
def float_checkpoint(scenes, tmp_path_factory):
    """A network that has really learned the scenes."""
    out = tmp_path_factory.mktemp("trained")
    return Path(api.train("el-yolov5n", scenes, out, epochs=4, size=SCENE_SIZE)["checkpoint"])


@pytest.fixture(scope="session")
def deployed(float_checkpoint, scenes, tmp_path_factory):
    return api.deploy(scenes, tmp_path_factory.mktemp("out"), model=float_checkpoint, minutes=0)


@pytest.fixture(scope="session")
def fpga_folder(tmp_path_factory):
    """A tiny design with weights in every kind of memory, and a skip in DRAM."""
    from aeroyolo.fpga.design import write_design

    ints, folder = tiny_graph(), tmp_path_factory.mktemp("fpga") / "tiny"
    write_design(ints, tiny_plan(ints), folder)
    return folder
