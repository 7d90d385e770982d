"""The whole accelerator in Verilator."""

import json
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.extras import EXTRAS
from aeroyolo.files import file_hash, write_json
from aeroyolo.fpga.design import write_design
from aeroyolo.fpga.driver import Accelerator
from aeroyolo.fpga.folder import open_folder
from aeroyolo.fpga.kernel import Register
from aeroyolo.fpga.sim.cosimulation import cosimulate
from aeroyolo.fpga.sim.device import SimulatedDevice
from aeroyolo.fpga.synth.yosys import top_level_connections
from aeroyolo.ir.integer_graph import IMAGE_LEVELS
from tests.support.synthetic import (
    plan_for,
    random_frame,
    random_integer_graph,
    tiny_graph,
    tiny_plan,
)

pytestmark = pytest.mark.slow

SLACK_WORDS = 48  # in a long FIFO's registers, beside its memory


@pytest.fixture
def own_copy(compiled_folder, tmp_path):
    return shutil.copytree(compiled_folder, tmp_path / "a copy")


def with_memories(plan, change):
    return replace(plan, memories=tuple(map(change, plan.memories)))


def assert_as_planned(result):
    assert (result["mismatches"], result["differing_layers"]) == (0, [])
    for key, planned in result["planned"].items():
        assert result[key] == pytest.approx(planned, rel=0.03), key
    assert result["cycles_per_frame"] <= 1.001 * result["planned"]["cycles_per_frame"]


@pytest.mark.parametrize(
    ("name", "activation", "size", "dsp"),
    [
        ("el-yolov5p", "silu", "96x64", 230),
        ("lai-yolov5p", "silu", "64x96", 270),
        ("yolov5p", "relu", "128x64", 200),
    ],
)
def test_each_family_matches_on_real_images(name, activation, size, dsp, real_data, tmp_path):
    ints = random_integer_graph(name, size, activation=activation)
    convs = dict(ints.convs)
    for layer in ("l3_conv", "head8"):  # dead, weak and saturated channels, as trained ones have
        convs[layer].weight_scale[:3] *= [1e-12, 1e-3, 0]
        convs[layer].bias[3] = 1e3
    ints = replace(ints, convs=convs)
    plan = plan_for(ints, "ZCU104", dsp=dsp)
    longest = max(plan.memories, key=lambda x: bool(x.frame_bytes) * x.words * x.bits)
    plan = with_memories(plan, lambda x: replace(x, style="dram") if x is longest else x)
    design = write_design(ints, plan, tmp_path)
    assert design["dram_skips"] and design["kernel"]["weight_words"]

    images = real_data / "visdrone" / "VisDrone2019-DET-val" / "images"
    result = api.simulate(tmp_path, source=images, frames=4, stalls=0.3, dram_latency=150)
    assert_as_planned(result)
    assert result["layers"] == len(ints.graph.layers)


def test_every_kind_of_layer_and_memory_keeps_to_the_plan(compiled_folder):
    result = api.simulate(compiled_folder, frames=12)
    assert_as_planned(result)
    assert (
        result["pipeline_filled"] and not api.simulate(compiled_folder, frames=2)["pipeline_filled"]
    )
    assert result["values"] == 12 * (8 * 16 + 4 * 8) * 24
    on_chip = [row for row in result["fifos"] if row["style"] != "dram"]
    assert all(0 < row["peak"] <= row["depth"] + SLACK_WORDS for row in on_chip)
    (skip,) = (row for row in result["fifos"] if row["style"] == "dram")
    assert skip["edge"] == "down1 -> cat" and skip["peak"] > 4 * 16 * 8


@pytest.mark.parametrize("seed", range(4))
def test_heavy_stalls_slow_it_down_and_change_nothing(compiled_folder, seed):
    result = api.simulate(compiled_folder, frames=10, stalls=0.9, dram_latency=3000, seed=seed)
    assert result["passed"]
    assert result["latency_cycles"] > 1.5 * result["planned"]["latency_cycles"]


def test_a_design_across_dies_joins_only_neighbours_and_keeps_to_the_plan(tmp_path):
    ints = tiny_graph()
    plan = tiny_plan(ints, "U250")
    dies = dict.fromkeys(plan.shapes, 1) | {"image": 0, "dilated": 3, "up": 2, "head4": 0}
    write_design(ints, replace(plan, dies=dies), tmp_path)
    assert_as_planned(api.simulate(tmp_path, frames=8))

    folder, users = open_folder(tmp_path), defaultdict(set)
    parts = {part.name: part for part in folder.probes.parts}
    for name, ports in top_level_connections(folder).items():
        for net in (net for port, nets in ports.items() if port != "clk" for net in nets):
            users[net].add(name)
    for names in (names for net, names in users.items() if isinstance(net, int)):
        if len(found := {parts[name].die for name in names}) > 1:
            assert max(found) - min(found) == 1
            assert {parts[name].kind for name in names} <= {"DieCrossing", "Control"}
    placed = re.findall(r"SLR(\d) \[get_cells (\w+)]", (tmp_path / "scripts/dies.xdc").read_text())
    assert placed == [(str(part.die), name) for name, part in parts.items()]


def test_a_fifo_that_is_too_shallow_deadlocks_and_is_named(tmp_path):
    ints = tiny_graph()
    plan = with_memories(
        tiny_plan(ints),
        lambda x: replace(x, words=33, style="distributed", long=False) if x.long else x,
    )
    write_design(ints, plan, tmp_path)
    with pytest.raises(UserError, match=r"deadlocked.* edge down2 -> add .* full at 33 words"):
        api.simulate(tmp_path)


def test_a_corrupted_weight_in_the_bitstream_is_caught_and_located(own_copy):
    parts = open_folder(own_copy).probes.parts
    part = next(
        x for x in parts if x.layer == "down2" and x.name.startswith("MVAU") and x.parameters
    )
    path = own_copy / "rtl" / part.parameters["FILE"]
    first, rest = path.read_text().split("\n", 1)
    path.write_text(f"{first[:-1]}{'1' if first[-1] == '7' else '7'}\n{rest}")
    command = [sys.executable, "-m", "aeroyolo", "simulate", own_copy, "--json"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 1 and "first in down2" in run.stderr
    assert json.loads(run.stdout)["mismatches"] > 0


def test_a_corrupted_weight_that_the_host_loads_is_caught_too(own_copy):
    words = np.fromfile(own_copy / "weights.bin", "<u4")
    words[0] ^= 8
    words.tofile(own_copy / "weights.bin")
    with pytest.raises(UserError, match=r"weights.bin is missing, damaged"):
        api.simulate(own_copy)
    design = json.loads((own_copy / "design.json").read_text())
    design["hashes"]["weights.bin"] = file_hash(
        own_copy / "weights.bin"
    )  # as a faulty export would
    write_json(own_copy / "design.json", design)
    result = api.simulate(own_copy)
    assert result["mismatches"] > 0 and result["differing_layers"][0] == "dilated"


@pytest.mark.parametrize(
    "name", ["integer_graph.onnx", "rtl/ay_add.sv", "rtl/Requant_rtl_0_table.mem"]
)
def test_a_missing_file_is_named(own_copy, name):
    (own_copy / name).unlink()
    with pytest.raises(UserError, match=f"{name} is missing"):
        api.simulate(own_copy)


def test_a_git_lfs_pointer_is_called_that(own_copy):
    (own_copy / "weights.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UserError, match="Git LFS pointer"):
        api.simulate(own_copy)


def test_a_constant_layer_proves_nothing(fpga_folder):
    ints = tiny_graph()
    ints.convs["reduce"].weight[:] = 0  # each channel keeps its own bias
    with pytest.raises(UserError, match="the same in reduce, up, so"):
        cosimulate(
            open_folder(fpga_folder), ints, [random_frame((64, 32), seed) for seed in (0, 1)]
        )


@pytest.mark.parametrize("seed", range(3))
def test_the_registers_hold_what_is_written_under_stalls(compiled_folder, seed):
    folder, rng = open_folder(compiled_folder), np.random.default_rng(seed)
    with closing(SimulatedDevice(folder, stall_percent=60, seed=seed)) as device:
        for slots in rng.integers(0, 256, 20):
            device.write(Register.SLOTS, np.array([slots, 9]))  # SUBMITTED, which stays 0 in reset
            assert [device.read(x) for x in (Register.SLOTS, Register.SUBMITTED)] == [slots, 0]
        for value in (1, 0):
            device.write(Register.RUN, np.array([value]))
            assert device.read(Register.RUN) == value
        words = rng.integers(0, 2**32, 300, np.uint32)
        device.write(Register.WEIGHTS, words)
        device.command("run", 50)
        assert device.read(Register.WEIGHT_SUM) == words.sum(dtype=np.uint32)
        assert device.read(Register.SIGNATURE) == folder.kernel.signature


def test_a_buffer_that_is_too_small_is_a_bus_error(compiled_folder):
    folder = open_folder(compiled_folder)
    with closing(SimulatedDevice(folder)) as device:
        accelerator = Accelerator(device, folder, [(8, 16, 24), (4, 8, 24)], slots=1)
        device.write(Register.SLOTS, np.array([2]))
        with pytest.raises(UserError, match="memory refused"):
            list(accelerator.run([random_frame((64, 32))] * 2))


def test_the_hardware_may_drop_a_pixels_lowest_bit():
    assert IMAGE_LEVELS.tolist() == [value >> 1 for value in range(256)]


def test_bad_requests_and_missing_tools_are_explained(fpga_folder, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="frames is from 2"):
        api.simulate(fpga_folder, frames=1)
    with pytest.raises(UserError, match="not an FPGA folder"):
        api.simulate(tmp_path)
    design = json.loads((fpga_folder / "design.json").read_text())
    design["probes"]["tables"][0] = 'x); $system("'
    (tmp_path / "design.json").write_text(json.dumps(design))
    with pytest.raises(UserError, match="damaged"):
        api.simulate(tmp_path)
    with pytest.raises(UserError, match="No layer matches"):
        api.synthesise(fpga_folder, layers="nothing")
    monkeypatch.setitem(EXTRAS, "simulate", replace(EXTRAS["simulate"], programs=("absent",)))
    with pytest.raises(UserError, match="aeroyolo install simulate"):
        api.simulate(fpga_folder)
    assert api.doctor()["simulate"]["missing"] == ["absent"]
