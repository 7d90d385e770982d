"""A kernel that takes AXI4-Stream video, and its interrupt, in Verilator."""

import subprocess
from contextlib import closing

import numpy as np
import pytest

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.export.onnx_files import Int8FileBuilder
from aeroyolo.export.reference import IntegerReference
from aeroyolo.fpga.driver import Accelerator
from aeroyolo.fpga.folder import open_folder
from aeroyolo.fpga.kernel import Register
from aeroyolo.fpga.sim.device import SimulatedDevice
from aeroyolo.fpga.sim.verilator import build_simulator
from aeroyolo.ir.graph import Graph
from aeroyolo.model.scope import Scope
from tests.support.amd import retarget, tool_environment
from tests.support.synthetic import random_frame, tiny_graph, with_random_weights

pytestmark = pytest.mark.slow

SIZE, GREY = (64, 32), 114
FRAMES = [random_frame(SIZE, seed) for seed in range(3)]


@pytest.fixture(scope="module")
def ints():
    """With tables, signed values into a max-pool, and a convolution that skips pixels."""
    scope = Scope()
    x = scope.conv("stem", scope.image(), 4, 3, stride=2, activation="hardswish")
    x = scope.conv("skips", x, 4, 1, stride=2, activation="leaky_relu")
    scope.head(scope.emit("pool", "pool", [x], kernel=3, padding=1), 24)
    card = tiny_graph(SIZE).card
    card = card.model_copy(update={"strides": card.strides[:1], "anchors": card.anchors[:1]})
    return with_random_weights(Graph(tuple(scope.layers)), card, symmetric=True)


@pytest.fixture(scope="module")
def folder(ints, once):
    def export(parent):
        (model := parent / "int8.onnx").write_bytes(
            Int8FileBuilder(ints).build().SerializeToString()
        )
        api.export(model, "fpga", parent / "ip", board="KR260", dsp=20, input="stream")
        build_simulator(open_folder(parent / "ip"))
        return parent / "ip"

    return open_folder(once("video", export))


@pytest.fixture
def device(folder):
    with closing(SimulatedDevice(folder, stall_percent=30)) as device:
        yield device


def write(device, register, value):
    device.write(register, np.array([value]))


def test_video_matches_the_reference_and_the_plan(folder):
    result = api.simulate(folder.path, frames=6)
    assert result["passed"] and folder.design["ip"]
    assert result["cycles_per_frame"] == pytest.approx(folder.design["cycles_per_frame"], rel=0.01)


def test_a_short_frame_is_filled_and_the_next_is_whole(ints, folder, device):
    accelerator = Accelerator(device, folder, [(8, 16, 24)], slots=3)
    device.send_frame = lambda frame: device.send_lines(next(sent))
    sent = iter([[*FRAMES[0][:19], FRAMES[0][19, :7]], FRAMES[1], FRAMES[2]])
    filled = FRAMES[0].copy()
    filled[19, 7:] = filled[20:] = GREY
    for (head,), frame in zip(accelerator.run(FRAMES), [filled, *FRAMES[1:]], strict=True):
        np.testing.assert_array_equal(head, IntegerReference(ints).trace(frame).outputs["head4"])
    assert (device.read(Register.MENDED), device.read(Register.DROPPED)) == (1, 0)


def test_a_frame_without_a_slot_is_dropped_whole(ints, folder, device):
    accelerator = Accelerator(device, folder, [(8, 16, 24)], slots=1)
    device.command("run", 8)  # until the reset has ended
    device.send_frame(FRAMES[0])
    device.wait_until(lambda: device.read(Register.DROPPED) == 1, "a frame to be dropped")
    ((head,),) = accelerator.run(FRAMES[1:2])  # its slot comes while the first is still coming
    np.testing.assert_array_equal(head, IntegerReference(ints).trace(FRAMES[1]).outputs["head4"])


def test_the_interrupt_is_high_until_the_host_has_seen_every_frame(folder, device):
    list(Accelerator(device, folder, [(8, 16, 24)], slots=2).run(FRAMES[:2]))
    levels = [device.interrupt]
    for register, value in ((Register.INTERRUPTS, 1), *((Register.COLLECTED, n) for n in (1, 2))):
        write(device, register, value)
        device.command("run", 4)
        levels.append(device.interrupt)
    assert levels == [False, True, True, False]
    write(device, Register.SUBMITTED, 3)
    device.send_frame(FRAMES[2])
    device.wait_until(lambda: device.interrupt, "the interrupt")
    assert device.read(Register.FINISHED) == 3


def test_it_is_packaged_with_its_stream_and_drives_no_board(folder, tmp_path, monkeypatch):
    for name, value in tool_environment(tmp_path / "calls").items():
        monkeypatch.setenv(name, value)
    copy = retarget(folder.path, tmp_path / "ip").path
    subprocess.run(["bash", copy / "build.sh"], check=True)
    assert "s_axis_video" in (copy / "build/ip/component.xml").read_text()
    assert "WRITE_ONLY" in (tmp_path / "calls").read_text()
    with pytest.raises(UserError, match="is an IP"):
        api.Detector(copy, backend="board")
    with pytest.raises(UserError, match="Did you mean stream"):
        api.export("yolov5p", "fpga", tmp_path / "other", input="steam")
