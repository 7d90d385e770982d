"""Interruptions, divergence, full disks and second runs."""

import csv
import errno
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.errors import UserError
from aeroyolo.model.load import load_checkpoint
from aeroyolo.quant.recipe import run_qat
from aeroyolo.train import callbacks, crops, quick, recipe
from aeroyolo.train.budget import Budget
from aeroyolo.train.run import Run
from aeroyolo.train.step import Step

BRIEF = {"epochs": 0.5, "size": 128}
SAVING_ALWAYS = (0.0, 1e9)


def train(scenes, out, **options):
    return api.train("el-yolov5p", scenes, out, **BRIEF | options)


def tensors_of(result):
    return load_checkpoint(result["checkpoint"]).tensors


@pytest.mark.parametrize("job", ["default", "paper", "qat"])
def test_an_interrupted_run_ends_with_the_same_weights(
    job, scenes, deployed, tmp_path, monkeypatch, capsys
):
    def run(out):
        if job != "qat":
            return tensors_of(
                train(
                    scenes, out, recipe=job, **{"epochs": 2.5, "size": 64} if job == "paper" else {}
                )
            )
        source, start = (load_checkpoint(deployed[key]) for key in ("float", "calibrated"))
        result = run_qat(source, start, open_dataset(scenes), Run(Budget(epochs=0.17), out / "q"))
        return result.tensors, result.training["int8"]["distance_trained"]

    whole, take_step = run(tmp_path / "whole"), Step.__call__

    def interrupted(step, batches):
        if step._state.position.step == 3:
            raise KeyboardInterrupt
        take_step(step, batches)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(callbacks, "SAVING", SAVING_ALWAYS)
        patch.setattr(callbacks, "VALIDATING", SAVING_ALWAYS)
        patch.setattr(Step, "__call__", interrupted)
        run(tmp_path / "split")
    np.testing.assert_equal(run(tmp_path / "split"), whole)
    assert "continuing from step 3" in capsys.readouterr().err


@pytest.mark.slow
def test_a_run_that_resumes_with_larger_batches_keeps_its_place(scenes, tmp_path, monkeypatch):
    """As it would on a GPU. The folder has the network's name, which must not confuse it."""
    monkeypatch.chdir(tmp_path)
    run, update = (
        partial(api.train, "yolov5p+vb", scenes, "yolov5p+vb", epochs=2, size=128),
        Step.__call__,
    )

    def interrupted(step, batches):
        if step._state.position.epochs > 1:
            raise KeyboardInterrupt
        update(step, batches)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(callbacks, "SAVING", SAVING_ALWAYS)
        patch.setattr(Step, "__call__", interrupted)
        run()
    monkeypatch.setattr(crops, "BATCH_PIXELS", 4 * crops.BATCH_PIXELS)
    assert 2 <= run()["epochs"] < 2.2


def test_float16_backs_off_from_overflows(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(recipe, "training_dtype", lambda device: torch.float16)
    monkeypatch.setattr(recipe, "FLOAT16_LOSS_SCALE", 2.0**24)
    checkpoint = load_checkpoint(train(scenes, tmp_path, epochs=0.5, size=32)["checkpoint"])
    assert 1 < checkpoint.training["float"]["loss_scale"] < 2**24
    assert all(np.isfinite(x).all() for x in checkpoint.tensors.values())


@pytest.mark.slow
def test_a_run_killed_while_it_saves_ends_with_the_same_weights(scenes, tmp_path):
    script = f"""
import sys
from aeroyolo import api
from aeroyolo.train import callbacks
callbacks.SAVING = {SAVING_ALWAYS}
api.train("el-yolov5p", *sys.argv[1:], epochs=2, size=128)
"""
    out = tmp_path / "killed"
    with subprocess.Popen([sys.executable, "-c", script, scenes, out]) as process:
        while process.poll() is None:
            if any(out.glob("*.resume")) and any(out.glob(".*.partial")):
                process.kill()
            time.sleep(0.001)
    assert process.returncode < 0
    resumed, whole = (train(scenes, folder, epochs=2) for folder in (out, tmp_path / "whole"))
    np.testing.assert_equal(tensors_of(resumed), tensors_of(whole))
    assert sorted(path.name for path in out.iterdir()) == ["curves", "float.safetensors"]


@pytest.mark.parametrize("part", ["loss", "gradient"])
def test_a_value_that_is_not_finite_stops_the_run_and_keeps_good_weights(
    part, scenes, tmp_path, monkeypatch
):
    calls, healthy = [], quick.loss

    def loss(*arguments):
        terms = healthy(*arguments)
        calls.append(1)
        if len(calls) == 4:
            spoilt = {"loss": terms["box"] * torch.nan, "gradient": (0 * terms["box"]).sqrt()}
            terms["box"] = spoilt[part]
        return terms

    monkeypatch.setattr(quick, "loss", loss)
    with pytest.raises(UserError, match=f"the {part} at step 3 is not finite") as error:
        train(scenes, tmp_path)
    [kept] = tmp_path.glob("*.safetensors")
    assert kept.name in str(error.value)
    assert load_checkpoint(kept).training["float"]["step"] == 3
    assert all(np.isfinite(x).all() for x in load_checkpoint(kept).tensors.values())


@pytest.mark.slow
def test_a_disk_that_fills_at_any_write_leaves_the_earlier_checkpoint(
    scenes, tmp_path, monkeypatch
):
    path, writes = Path(train(scenes, tmp_path, epochs=0.01)["checkpoint"]), []
    earlier = path.read_bytes()

    def sync(descriptor):
        writes.append(descriptor)
        if len(writes) > allowed:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", sync)
    for allowed in range(20):  # noqa: B007
        writes.clear()
        try:
            train(scenes, tmp_path, epochs=0.01, seed=1)
            break
        except OSError:
            assert path.read_bytes() == earlier
            assert not list(tmp_path.rglob("*.partial"))
    assert allowed >= 3
    assert path.read_bytes() != earlier


@pytest.mark.slow
def test_another_job_keeps_the_earlier_checkpoint_and_curves(scenes, tmp_path):
    def files(result):
        return Path(result["checkpoint"]).read_bytes(), Path(
            result["curves"], "curves.csv"
        ).read_text()

    first = files(train(scenes, tmp_path))
    assert files(train(scenes, tmp_path)) == first
    other = files(train(scenes, tmp_path, seed=1))
    assert first[0] != other[0] and first[1] != other[1]
    assert [path.read_bytes() for path in (tmp_path / "earlier").iterdir()] == [first[0]]
    assert files(train(scenes, tmp_path)) == first


def test_curves_reach_csv_and_tensorboard(float_checkpoint):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    [folder] = (float_checkpoint.parent / "curves").iterdir()
    rows = list(csv.DictReader((folder / "curves.csv").read_text().splitlines()))
    assert float(rows[-1]["box"]) < 0.85 * float(rows[0]["box"])
    assert float(rows[-1]["ap50"]) > 0.5
    events = EventAccumulator(str(folder)).Reload()
    logged = [event.value for event in events.Scalars("loss/box")]
    assert logged == pytest.approx([float(row["box"]) for row in rows])
    assert events.Scalars("validation/ap50")[-1].value == pytest.approx(float(rows[-1]["ap50"]))
