import shutil
from dataclasses import replace
from functools import partial

import pytest

from aeroyolo import api
from aeroyolo.extras import EXTRAS
from aeroyolo.pipeline import deploy_steps
from tests.support import STORED


@pytest.fixture
def without_hardware_targets(monkeypatch):
    for target in ("tensorrt", "fpga"):
        monkeypatch.setitem(EXTRAS, target, replace(EXTRAS[target], modules=("not_installed",)))


@pytest.fixture
def data(tmp_path):
    """The stored model's own dataset, free to be changed."""
    return shutil.copytree(STORED / "dataset", tmp_path / "data")


@pytest.fixture
def deploy_tiny(data, tmp_path, without_hardware_targets, monkeypatch):
    monkeypatch.setattr(deploy_steps, "TIMING_SECONDS", 0.01)
    monkeypatch.setattr("aeroyolo.bench.measure.peak_memory", lambda *_, **__: None)
    options = {"model": STORED / "float.safetensors", "minutes": 0}
    return partial(api.deploy, data, tmp_path / "out", **options)
