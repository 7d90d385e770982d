import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from aeroyolo import api
from aeroyolo.data.scenes import SCENE_SIZE, write_scenes
from aeroyolo.launch import usable_cores
from tests.support.synthetic import tiny_graph, tiny_plan

TEST_TOOLS = Path(sys.prefix, "test-tools", "bin")  # the Makefile lists them
SLOW_FIXTURES = {"float_checkpoint", "real_data", "tool"}

os.environ["PATH"] = f"{TEST_TOOLS}{os.pathsep}{os.environ['PATH']}"
# Containers often set this, and each program under test would compile its modules again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The fixtures' step counts, and weights that are equal bit for bit, hold on the CPU.
GIVEN_ENVIRONMENT = dict(os.environ)
os.environ["CUDA_VISIBLE_DEVICES"] = ""
# A shell starts a background job with Ctrl-C ignored, and the programs under test would inherit it.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_xdist_setupnodes(specs):
    """The workers inherit this. Threads that spin while they wait would starve each other."""
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // len(specs))))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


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
        path = TEST_TOOLS / name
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
def once(tmp_path_factory, worker_id):
    """`once(name, make)` calls `make(folder)` once for all workers. Tests only read its files."""
    base = tmp_path_factory.getbasetemp()
    shared = base if worker_id == "master" else base.parent

    def result_of(name, make):
        result = shared / f"{name}.pickle"
        with FileLock(shared / f"{name}.lock"):
            if not result.exists():
                result.write_bytes(pickle.dumps(make(tmp_path_factory.mktemp(name))))
        return pickle.loads(result.read_bytes())

    return result_of


@pytest.fixture(scope="session")
def scenes(once):
    return once("data", lambda folder: write_scenes(folder / "scenes", train=120, val=16))


@pytest.fixture(scope="session")
def float_checkpoint(scenes, once):
    """A network that has really learned the scenes."""

    def train(out):
        return Path(api.train("el-yolov5n", scenes, out, epochs=4, size=SCENE_SIZE)["checkpoint"])

    return once("trained", train)


@pytest.fixture(scope="session")
def deployed(float_checkpoint, scenes, once):
    return once("out", lambda out: api.deploy(scenes, out, model=float_checkpoint, minutes=0))


@pytest.fixture(scope="session")
def fpga_folder(once):
    """A tiny design with weights in every kind of memory, and a skip in DRAM."""

    def write(parent):
        from aeroyolo.fpga.design import write_design

        ints = tiny_graph()
        write_design(ints, tiny_plan(ints), parent / "tiny")
        return parent / "tiny"

    return once("fpga", write)
