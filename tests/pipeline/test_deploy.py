import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch

from aeroyolo import api
from aeroyolo.cli.deploy import show
from aeroyolo.data.formats import open_dataset
from aeroyolo.export.limits import fpga_obstacle
from aeroyolo.extras import EXTRAS
from aeroyolo.ir.graph import Graph
from aeroyolo.model.load import load_checkpoint
from aeroyolo.pipeline import deploying
from aeroyolo.train.budget import Budget

PATH_KEYS = ("float", "int8", "onnx", "qonnx", "engine", "fpga", "report")


@pytest.fixture
def redeploy(deployed, float_checkpoint, scenes, tmp_path):
    """Deploy again, into a copy of the finished folder."""
    shutil.copytree(Path(deployed["report"]).parent, tmp_path / "out")
    options = {"model": float_checkpoint, "minutes": 0}
    return lambda **changes: api.deploy(scenes, tmp_path / "out", **options | changes)


def test_every_target_comes_from_one_checkpoint_and_keeps_its_accuracy(deployed, redeploy):
    result = redeploy(score_all=True)
    results, page = result["results"], Path(result["report"]).read_text()
    assert result["steps_run"] == ["score_calibrated", "score_int8", "score_reference", "report"]
    assert f"Integer reference</td><td>{results['score_reference']['ap50']:.4f}" in page
    assert result["verdict"]["kind"] == "ok"
    assert all(Path(deployed[key]).exists() for key in PATH_KEYS)
    assert results["score_int8"]["ap50"] > results["score_float"]["ap50"] - 0.03
    for name in ("score_onnx", "score_reference"):
        assert results[name]["ap50"] == pytest.approx(results["score_int8"]["ap50"], abs=0.02)
    assert results["tensorrt"]["int8_convolutions"] == results["tensorrt"]["convolutions"] == 83
    assert results["fpga_check"]["passed"]
    assert results["fpga_check"]["layers"] > 200


def test_the_summary_says_how_to_build_the_bitstream(deployed):
    assert f"run: bash {deployed['fpga']}/build.sh" in "\n".join(show(deployed))


def test_the_report_holds_the_figures_and_its_own_pictures(deployed):
    page, results = Path(deployed["report"]).read_text(), deployed["results"]
    for name in ("float", "onnx"):
        assert f"{results[f'score_{name}']['ap50']:.4f}" in page
    assert f"{results['fpga']['cycles_per_frame']:,}" in page
    assert "requantising into none of them, so this may be no faster than FP16" in page
    assert page.count('src="data:image/jpeg') == 8
    assert page.count("src=") == page.count('src="data:')


def test_only_what_changed_is_redone(redeploy, tmp_path):
    assert redeploy()["steps_run"] == []
    assert redeploy(board="zcu104")["steps_run"] == ["fpga", "report"]
    (tmp_path / "out" / "model.qonnx.onnx").write_bytes(b"cut short")
    assert redeploy(board="ZCU104")["steps_run"] == ["qonnx"]


def test_another_models_results_are_set_aside(
    deployed, redeploy, tmp_path, without_hardware_targets
):
    redeploy(bits=7)
    for key in ("int8", "onnx", "qonnx", "engine", "report"):
        earlier = tmp_path / "out" / "earlier" / f"1-{Path(deployed[key]).name}"
        assert earlier.read_bytes() == Path(deployed[key]).read_bytes()


def test_a_changed_label_is_scored_again_even_when_a_target_fails(
    deployed, float_checkpoint, scenes, tmp_path, monkeypatch, capsys
):
    def broken(*_):
        raise OSError("libtensorrt is damaged")

    data = shutil.copytree(scenes, tmp_path / "scenes")
    out = shutil.copytree(Path(deployed["report"]).parent, tmp_path / "out")
    (data / "val" / "annotations" / "0001.txt").write_text("")
    (out / "model.engine").unlink()
    monkeypatch.setattr("aeroyolo.jetson.builder.build_engine", broken)
    with pytest.raises(api.UserError, match=r"(?s)libtensorrt is damaged.*report\.html"):
        api.deploy(data, out, model=float_checkpoint, minutes=0)
    log = capsys.readouterr().err
    assert "int8.safetensors is already the result" in log
    assert "Score the ONNX file\n" in log
    assert "libtensorrt is damaged" in (out / "report.html").read_text()


def test_the_fpga_design_is_the_same_from_the_checkpoint_and_the_onnx_file(deployed, tmp_path):
    (tmp_path / "model.onnx").write_text("the user's own")
    api.export(deployed["int8"], "fpga", tmp_path)
    assert (tmp_path / "model.onnx").read_text() == "the user's own"
    for name in ("finn.onnx", "design.json", "integer_graph.onnx"):
        assert (tmp_path / name).read_bytes() == Path(deployed["fpga"], name).read_bytes()


def test_a_missing_target_is_named_first_and_class_names_stay_text(
    float_checkpoint, scenes, tmp_path, without_hardware_targets, capsys
):
    dataset, checkpoint = open_dataset(scenes), load_checkpoint(float_checkpoint)
    dataset.classes = ("<script>", r"$\oops$", *dataset.classes[2:])
    del dataset.split("val")[2:]
    card = checkpoint.card.model_copy(update={"classes": dataset.classes})
    model = replace(checkpoint, card=card).save(tmp_path / "renamed.safetensors")
    result = api.deploy(dataset, tmp_path / "out", model=model, minutes=0)
    first, second = capsys.readouterr().err.splitlines()[:2]
    assert "aeroyolo install tensorrt" in first
    assert "aeroyolo install fpga" in second
    assert result["engine"] is result["fpga"] is None
    page = Path(result["report"]).read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_real_images_through_the_command_line_with_a_kill_on_the_way(real_data, tmp_path):
    visdrone = real_data / "visdrone"
    command = [sys.executable, "-m", "aeroyolo", "deploy", "--data", visdrone, "-o", tmp_path]
    command += ["--model", "yolov5p", "--minutes", "0.3", "--size", "256x160", "--json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as first:
        for line in first.stderr:
            if line.startswith("[3/"):
                first.kill()
    assert first.returncode == -signal.SIGKILL
    second = subprocess.run(command, capture_output=True, text=True, check=True)
    result = json.loads(second.stdout)
    assert not {"train", "quantize"} & set(result["steps_run"])
    assert all(Path(result[key]).exists() for key in PATH_KEYS)
    assert result["results"]["score_onnx"]["images"] == 137
    assert result["results"]["fpga_check"]["passed"]


def test_a_silu_model_is_distilled_on_request_and_the_cost_is_reported(
    float_checkpoint, scenes, tmp_path, monkeypatch
):
    # Mixed precision makes copies, which would hide a tensor that is changed in place.
    monkeypatch.setattr("aeroyolo.train.recipe.training_dtype", lambda device: torch.float32)
    source = load_checkpoint(float_checkpoint)
    layers = [replace(x, activation="silu") if x.name == "l3_conv" else x for x in source.graph]
    silu = replace(source, graph=Graph(tuple(layers))).save(tmp_path / "silu.safetensors")
    with pytest.raises(api.UserError, match="ReLU takes training"):
        api.quantize(silu, scenes, tmp_path, minutes=0, activation="relu")
    result = api.quantize(silu, scenes, tmp_path, epochs=0.1, board="ZCU104", activation="relu")
    assert list(result["scores"]) == ["silu", "float", "calibrated", "int8"]
    assert fpga_obstacle(load_checkpoint(result["checkpoint"]).graph) is None
    monkeypatch.setitem(EXTRAS, "tensorrt", replace(EXTRAS["tensorrt"], modules=("not_installed",)))
    monkeypatch.setattr(deploying, "share_minutes", lambda *_: (Budget(epochs=0.1), Budget(0)))
    result = api.deploy(scenes, tmp_path / "out", model=silu, activation="relu")
    assert result["results"]["fpga_check"]["passed"]
    cost = f"{result['results']['score_silu']['ap50']:.4f}"
    assert f"SiLU original</td><td>{cost}" in Path(result["report"]).read_text()


def test_quantize_trains_the_bits_with_which_the_model_then_fits(
    float_checkpoint, scenes, tmp_path
):
    limits = {"board": "U250", "budget": "2.3MB", "fps": 500, "on_chip": True}
    run = partial(api.quantize, float_checkpoint, scenes, tmp_path, minutes=0, score=False)
    with pytest.raises(api.UserError, match="does not fit"):
        run(bits=8, **limits)
    with pytest.raises(api.UserError, match="go with --board"):
        run(on_chip=True)
    result = run(**limits)
    assert min(result["weight_bits"].values()) < 8 == result["weight_bits"]["l0_conv"]
    plan = api.plan(result["checkpoint"], **limits)
    assert plan["weight_bits"] == result["weight_bits"]
    assert plan["memory_bytes"] <= 2_300_000 and plan["fps"] >= 500 and not plan["dram_skips"]
    assert run(**limits) == result and not (tmp_path / "earlier").exists()


def test_what_cannot_fit_is_refused_before_training_or_skipped(redeploy, scenes, tmp_path):
    with pytest.raises(api.UserError, match="does not fit the KV260"):
        api.deploy(scenes, tmp_path / "new", model="el-yolov5s", size=640, board="KV260")
    assert not (tmp_path / "new").exists()
    result = redeploy(budget="1MB")
    assert result["fpga"] is None and "--budget" in result["skipped"]["fpga"]
    assert '<strong class="bad">No</strong>' in Path(result["report"]).read_text()
