"""The board runner, on stand-ins for PYNQ and XRT that hold the simulated RTL."""

import gc
import json
import subprocess
import sys
import time

import numpy as np
import pytest

from aeroyolo import api
from aeroyolo.data.scenes import write_scenes
from aeroyolo.errors import UserError
from aeroyolo.fpga.folder import open_folder
from aeroyolo.fpga.kernel import Register
from aeroyolo.fpga.sim.device import SimulatedDevice
from aeroyolo.runtime.runner import RunOptions, open_runner
from tests.support import STORED
from tests.support.amd import build, edit_design, retarget
from tests.support.amd.boards import Chip, NativeXrt, fake_pynq, fake_pyxrt
from tests.support.synthetic import random_frame

pytestmark = pytest.mark.slow

CARDS = ["xilinx_u200_gen3x16_xdma_base_2", "xilinx_u250_gen3x16_xdma_shell_4_1"]
REFERENCE = "integer reference (cpu)"


@pytest.fixture
def chip(compiled_folder):
    folder = open_folder(compiled_folder)
    device = SimulatedDevice(folder)
    yield Chip(device, folder.kernel.ports)
    device.close()


@pytest.fixture
def zynq(fpga_folder, chip, tmp_path, monkeypatch):
    """A folder with a bitstream, on a machine with its board."""
    monkeypatch.setitem(sys.modules, "pynq", fake_pynq(chip))
    monkeypatch.setenv("BOARD", "KV260")
    return build(retarget(fpga_folder, tmp_path / "zynq")).path


@pytest.fixture(scope="module")
def native_xrt(tmp_path_factory):
    return NativeXrt(tmp_path_factory.mktemp("xrt"))


@pytest.fixture
def alveo(fpga_folder, chip, native_xrt, tmp_path, monkeypatch):
    native_xrt.chip = chip
    monkeypatch.setitem(sys.modules, "pyxrt", fake_pyxrt(chip, CARDS))
    monkeypatch.setenv("XILINX_XRT", str(native_xrt.root))
    return build(retarget(fpga_folder, tmp_path / "alveo", "U250")).path


@pytest.fixture(scope="module")
def reference(fpga_folder):
    return open_runner(fpga_folder, RunOptions(), "reference")


def frames_for(runner, count):
    return [random_frame(runner.card.size, seed) for seed in range(count)]


def assert_equal(results, frames, reference):
    for heads, frame in zip(results, frames, strict=True):
        for head, expected in zip(heads, reference(frame), strict=True):
            np.testing.assert_array_equal(head, expected, strict=True)


@pytest.mark.parametrize("family", ["zynq", "alveo"])
def test_the_board_equals_the_reference_with_its_ring_full(family, chip, reference, request):
    runner = open_runner(request.getfixturevalue(family), RunOptions())
    frames = frames_for(runner, runner.frames_in_flight + 2)
    assert_equal(list(runner.stream(frames)), frames, reference)
    assert_equal([runner(frames[1])], frames[1:2], reference)
    assert chip.most_in_flight == runner.frames_in_flight > 2
    runner.close()
    assert chip.read(Register.RUN) == 0


@pytest.mark.parametrize(
    ("source_mhz", "reference_mhz"),
    [(999.99, 99.999), (1500, 100), (1066.656, 96.969), (1220, 93.846)],
)
def test_the_pll_starts_from_its_reference_and_never_a_faster_one(
    source_mhz, reference_mhz, zynq, chip, monkeypatch
):
    monkeypatch.setitem(sys.modules, "pynq", pynq := fake_pynq(chip, source_mhz=source_mhz))
    open_runner(zynq, RunOptions()).close()
    assert (
        pynq.Clocks.at_download == pynq.Clocks.fclk0_mhz == pytest.approx(reference_mhz, abs=1e-3)
    )


def test_a_folder_of_the_release_before_still_drives_its_board(zynq, reference):
    """Its registers and buffers were the same, under other names."""
    design = open_folder(zynq).design
    kernel = {key: x for key, x in design["kernel"].items() if key != "video"}
    kernel["ports"] = [port | {"name": f"m_axi_{port['name']}"} for port in kernel["ports"]]
    earlier = json.loads((STORED / "fpga-2/design.json").read_text())
    kept = {key: design[key] for key in earlier.keys() & design.keys()} | {
        "kernel": kernel,
        "format_version": 2,
    }
    (zynq / "design.json").write_text(json.dumps(kept))
    runner = open_runner(zynq, RunOptions(), "board")
    frames = frames_for(runner, 2)
    assert_equal(list(runner.stream(frames)), frames, reference)
    runner.close()
    with pytest.raises(UserError, match=r"earlier release.* aeroyolo export"):
        api.simulate(zynq)


def test_predict_eval_and_bench_use_the_board(alveo, chip, tmp_path):
    """On the card, which refuses a command if the one before has not let go."""
    data = write_scenes(tmp_path / "scenes", train=1, val=3)
    classes = api.Detector(alveo, backend="reference").card.classes
    images = data / "val/images"

    found, expected = (
        api.predict(alveo, images, conf=0.001, backend=b) for b in (None, "reference")
    )
    assert (found["backend"], expected["backend"]) == ("FPGA (U250)", REFERENCE)
    assert found["detections"] == expected["detections"] != []

    coco = {
        "images": [{"id": n, "file_name": p.name} for n, p in enumerate(sorted(images.iterdir()))],
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes)],
        "annotations": [{"id": 1, "image_id": 0, "category_id": 0, "bbox": [9, 9, 40, 40]}],
    }
    (data / "val/coco.json").write_text(json.dumps(coco))
    for backend in ("board", "reference"):
        out = tmp_path / f"{backend}.json"
        scores = api.evaluate(alveo, data / "val/coco.json", backend=backend, out=out)
        assert (scores["backend"] == REFERENCE) == (backend == "reference")
    assert (tmp_path / "board.json").read_text() == out.read_text() != "[]"

    chip.most_in_flight = 0
    (timing,) = api.bench(alveo, seconds=0.01)["results"]
    assert timing["backend"] == "FPGA (U250)"
    assert timing["frames_in_flight"] == chip.most_in_flight > 1


def test_frames_are_made_and_sent_while_the_caller_is_busy(zynq, chip):
    runner, made = open_runner(zynq, RunOptions()), []
    slots = runner.frames_in_flight
    results = runner.stream(made.append(f) or f for f in frames_for(runner, slots + 9))
    next(results)
    deadline = time.monotonic() + 20
    while (chip.submitted, len(made)) != (slots + 2, slots + 3) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (chip.submitted, len(made)) == (slots + 2, slots + 3)
    runner.close()


def test_an_interrupted_stream_never_gives_another_frames_results(zynq, reference):
    runner = open_runner(zynq, RunOptions())
    frames = frames_for(runner, runner.frames_in_flight + 3)
    results = runner.stream(frames)
    given = [next(results)]
    assert_equal([runner(frames[-1])], frames[-1:], reference)
    with pytest.raises(RuntimeError, match="other frames"):
        for heads in results:
            given.append(heads)
    assert_equal(given, frames[: len(given)], reference)
    runner.close()
    with pytest.raises(RuntimeError, match="closed"):
        runner(frames[0])


def test_a_damaged_image_ends_predict_with_the_board_at_rest(zynq, chip, tmp_path):
    images = write_scenes(tmp_path / "scenes", train=1, val=2) / "val/images"
    (images / "z.jpg").write_text("not an image")
    with pytest.raises(UserError, match=r"z\.jpg is not an image"):
        api.predict(zynq, sorted(images.iterdir()))
    assert chip.finished == chip.submitted == 2 and chip.read(Register.RUN) == 0


def test_a_forgotten_runner_stops_the_accelerator_and_frees_its_memory(zynq, chip):
    runner = open_runner(zynq, RunOptions())
    assert chip.read(Register.RUN) == 1
    del runner
    gc.collect()
    assert chip.read(Register.RUN) == 0 and not any(memory() for memory in chip.buffers)


def test_a_hang_ends_with_a_message(zynq, chip):
    runner = open_runner(zynq, RunOptions())
    runner._accelerator.device.patience_seconds, chip.hangs = 0.01, True
    with pytest.raises(UserError, match=r"hangs.* a frame"):
        runner(frames_for(runner, 1)[0])
    with pytest.raises(UserError, match="hangs"):
        runner.close()


def another_design(path):
    kernel = open_folder(path).design["kernel"]
    return edit_design(path, kernel=kernel | {"signature": kernel["signature"] ^ 1}).kernel


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda path, patch: another_design(path), "of another design"),
        (lambda path, patch: next(path.glob("build/bitstream/*.hwh")).unlink(), "incomplete"),
        (lambda path, patch: (path / "build/bitstream/build.json").write_text("{"), "damaged"),
        (lambda path, patch: patch.setitem(sys.modules, "pynq", None), "needs its PYNQ image"),
        (lambda path, patch: sys.modules["pynq"].Device.devices.clear(), "finds no KV260"),
        (lambda path, patch: patch.setenv("BOARD", "ZCU104"), "this is a ZCU104"),
    ],
)
def test_without_a_usable_board_the_reference_runs_unless_forbidden(
    spoil, reason, zynq, chip, monkeypatch, capsys
):
    spoil(zynq, monkeypatch)
    assert open_runner(zynq, RunOptions()).backend == REFERENCE
    assert reason in capsys.readouterr().err
    with pytest.raises(UserError, match=reason):
        open_runner(zynq, RunOptions(), "board")
    assert not chip.loaded


def test_another_size_or_card_is_not_the_boards(alveo, chip, monkeypatch):
    assert open_runner(alveo, RunOptions("160x96")).card.size == (160, 96)
    with pytest.raises(UserError, match="is fixed at"):
        open_runner(alveo, RunOptions("160x96"), "board")
    monkeypatch.setitem(sys.modules, "pyxrt", fake_pyxrt(chip, CARDS[:1]))
    with pytest.raises(UserError, match=r"no U250 here.*u200"):
        open_runner(alveo, RunOptions(), "board")
    assert not chip.loaded


def test_a_stale_bitstream_with_a_fresh_record_is_caught_on_the_chip(alveo, native_xrt, chip):
    record = alveo / "build/bitstream/build.json"
    signature = another_design(alveo).signature
    record.write_text(json.dumps(json.loads(record.read_text()) | {"signature": signature}))
    with pytest.raises(UserError, match="was not built from"):
        open_runner(alveo, RunOptions())
    assert chip.loaded and not native_xrt.is_open


def test_a_board_that_refuses_is_an_error(zynq, alveo, chip, native_xrt, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynq", fake_pynq(chip, is_root=False))
    with pytest.raises(UserError, match="Root permissions"):
        open_runner(zynq, RunOptions())
    monkeypatch.setattr(native_xrt, "is_open", True)
    with pytest.raises(UserError, match="is it in use"):
        open_runner(alveo, RunOptions())
    monkeypatch.setenv("XILINX_XRT", str(native_xrt.root / "absent"))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UserError, match=r"needs g\+\+"):
        open_runner(alveo, RunOptions())


def test_the_command_needs_neither_torch_nor_finn(fpga_folder, tmp_path):
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "brevitas", "finn", "qonnx", "scipy", "jinja2"]))
from aeroyolo.cli import main
main()
"""
    path = retarget(fpga_folder, tmp_path / "design").path
    command = [sys.executable, "-c", script, "bench", path, "--backend", "board"]
    error = subprocess.run(command, capture_output=True, text=True).stderr
    assert error == f"Error: {path} has no bitstream. Build it with: bash {path}/build.sh\n"
