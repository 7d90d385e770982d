"""The build scripts, run whole against stand-ins for Vivado and v++."""

import fcntl
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from aeroyolo.errors import UserError
from aeroyolo.fpga.boards import built_in_boards
from aeroyolo.fpga.folder import open_folder
from aeroyolo.fpga.vendor.bitstream import build_bitstream
from aeroyolo.fpga.vendor.writer import write_build_files
from tests.support.amd import edit_design, retarget, tool_environment

# The stand-in's kernel: 10.5 tiles of block RAM, 2 URAMs and 1,300 LUTs as memory, beside ROM.
ROM_BYTES = 800
ROUTED_BYTES = 21 * 2304 + 2 * 36864 + 1300 * 8 + ROM_BYTES
BOARDS = built_in_boards()
FAMILIES = ("KV260", "U250")


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Installs the tools. Gives the arguments of every call of a command."""
    log = tmp_path / "calls"
    log.touch()
    for name, value in tool_environment(log).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    rows = lambda: (line.split("\t") for line in log.read_text().splitlines())  # noqa: E731
    return lambda command: [row[1:] for row in rows() if row[0] == command]


@pytest.fixture
def folder_for(fpga_folder, tmp_path):
    def make(board, **changes):
        settings = {"clock_mhz": 250, "budget_bytes": ROUTED_BYTES, "lut_rom_bytes": ROM_BYTES}
        settings |= changes
        return retarget(fpga_folder, tmp_path / "design", board, **settings)

    return make


@pytest.mark.parametrize("board", BOARDS)
def test_every_board_builds_exactly_the_exported_rtl(board, folder_for, calls, monkeypatch):
    has_uram = BOARDS[board].uram > 0
    monkeypatch.setenv("FAKE_URAM", "2" if has_uram else "none")
    shell = BOARDS[board].shell
    is_alveo = shell.family == "alveo"
    if not is_alveo:
        monkeypatch.setenv("FAKE_BOARD_FILES", f"{shell.board_part}:1.0")
    folder = folder_for(board)
    before = set(folder.path.iterdir())
    result = build_bitstream(folder)

    bitstream = Path(result["bitstream"])
    assert bitstream.is_file() and bitstream.suffix == (".xclbin" if is_alveo else ".bit")
    assert is_alveo or bitstream.with_suffix(".hwh").is_file()
    assert set(folder.path.iterdir()) - before == {folder.path / "build"}
    routed = result["routed"]
    assert routed["memory_bytes"] == ROUTED_BYTES - (0 if has_uram else 2 * 36864)
    assert (routed["luts"], routed["dsp"], routed["setup_slack_ns"]) == (20345, 64, 0.125)
    assert routed["clock_mhz"] == pytest.approx(250, abs=0.01)

    ((_, added),) = calls("add_files")
    assert sorted(added.split()) == sorted(f"rtl/{p.name}" for p in folder.path.glob("rtl/*"))
    assert {row[-1] for row in calls("create_project")} == {BOARDS[board].part}
    if is_alveo:
        ((platform, *_),) = calls("v++")
        assert f"_{board.lower()}_" in platform
        offsets = [row[1] for row in calls("set_property") if row[0] == "address_offset"]
        assert list(map(int, offsets)) == [port.offset for port in folder.kernel.ports]
    else:
        (preset,) = [row[1] for row in calls("set_property") if row[0] == "board_part"]
        assert board.lower().replace("-", "") in preset


def test_without_the_tools_the_command_builds_the_moved_folder(
    fpga_folder, tmp_path, calls, monkeypatch
):
    """As exported, in a place that AMD's tools and a careless script would both trip over."""
    place = tmp_path / "it's [my] $HOME {design"
    folder = retarget(fpga_folder, place)
    with monkeypatch.context() as bare:
        bare.setenv("PATH", "")
        result = build_bitstream(folder)
        assert (result["bitstream"], result["missing_tools"]) == (None, ["vivado"])
    scripts = [place / "build.sh", *place.glob("scripts/*")]
    assert not any(str(fpga_folder.parent) in path.read_text() for path in scripts)

    subprocess.run(result["command"], shell=True, cwd="/", check=True)
    assert (place / "build/vendor/shell").is_dir() and not list(tmp_path.glob("tmp.*"))
    returned = shutil.move(place, tmp_path / "returned")
    monkeypatch.setenv("PATH", "")
    assert Path(build_bitstream(open_folder(returned))["bitstream"]).is_file()


@pytest.mark.parametrize("board", FAMILIES)
def test_one_byte_over_the_budget_fails_and_leaves_no_bitstream(board, folder_for, calls):
    folder = folder_for(board, budget_bytes=ROUTED_BYTES - 1)
    with pytest.raises(UserError, match=f"{ROUTED_BYTES} bytes.*budget of {ROUTED_BYTES - 1}"):
        build_bitstream(folder)
    assert not (folder.path / "build/bitstream").exists()
    assert calls("launch_runs") in ([], [["synth_1", "-jobs", "4"]]) and not calls("v++")


@pytest.mark.parametrize(
    ("board", "reached", "best", "mhz"),
    [
        ("KV260", {"WNS": "-0.200 0.010"}, "impl_2", 250),
        ("KV260", {"WNS": "-0.300 -0.100"}, "impl_2", 240),
        ("KV260", {"WNS": "-0.160 -0.400"}, "impl_1", 233.333),  # 240 MHz has too much jitter
        ("KV260", {"WNS": "-0.900", "FAILS": "impl_2"}, "impl_1", 200),
        ("U250", {"MHZ": "231 250"}, "second", 250),
        ("U250", {"MHZ": "231 219"}, "first", 231),
        ("U250", {"MHZ": "231 fails"}, "first", 231),
    ],
)
def test_a_near_miss_is_tried_again_and_delivered_at_a_clock_that_holds(
    board, reached, best, mhz, folder_for, calls, monkeypatch
):
    for name, value in reached.items():
        monkeypatch.setenv(f"FAKE_{name}", value)
    folder = folder_for(board)
    result = build_bitstream(folder)
    assert result["routed"]["clock_mhz"] == pytest.approx(mhz, abs=0.01)
    assert result["routed"]["setup_slack_ns"] >= 0
    assert result["routed_fps"] == pytest.approx(folder.design["fps"] * mhz / 250, rel=1e-4)
    assert f"{result['routed_fps']:.1f} FPS" in (folder.path / "build/vendor.log").read_text()
    if board == "U250":
        assert [row[-1] for row in calls("v++")] == ["2", "3"]
        assert (folder.path / "build/vendor/linked").resolve().name == best
    else:  # the stand-in's bitstream says which run it is of, and what its PLL was changed to
        run, pll = Path(result["bitstream"]).read_text().split()
        assert (run, float(pll.strip("{}") or 250)) == (best, pytest.approx(mhz, abs=0.01))


@pytest.mark.parametrize("board", FAMILIES)
def test_an_ip_is_packaged_once_and_goes_no_further(board, folder_for, calls, monkeypatch):
    folder = folder_for(board, ip=True)
    result = build_bitstream(folder)
    assert Path(result["packaged_ip"], "component.xml").is_file() and not result["bitstream"]
    assert build_bitstream(folder) == result and len(calls("synth_design")) == 1
    assert not (calls("launch_runs") or calls("v++") or calls("package_xo"))
    monkeypatch.setenv("PATH", "")
    other = folder.design["kernel"] | {"signature": folder.kernel.signature ^ 1}
    assert build_bitstream(edit_design(folder.path, kernel=other))["packaged_ip"] is None


def test_the_c_header_compiles_and_describes_the_design(fpga_folder, tmp_path):
    folder = open_folder(fpga_folder)
    frames, _, second, skip = folder.kernel.ports
    expected = {
        "AEROYOLO_SIGNATURE": folder.kernel.signature,
        "AEROYOLO_REG_FINISHED": 0x20,
        "AEROYOLO_WEIGHT_SUM": sum(folder.weights().tolist()) % 2**32,
        "AEROYOLO_FRAMES_BYTES": frames.bytes,
        "AEROYOLO_REG_SKIP0": skip.offset,
        "AEROYOLO_REG_RESULTS1": second.offset,
        "2 * AEROYOLO_RESULTS1_ROWS * AEROYOLO_RESULTS1_COLUMNS * AEROYOLO_RESULTS1_CHANNELS": 1536,
        "aeroyolo_results1_scales[23]": folder.design["outputs"][1]["scales"][23],
    }
    prints = "".join(f'printf("%a ", (double)({name}));' for name in expected)
    source = f'#include <stdio.h>\n#include "aeroyolo_kernel.h"\nint main(void) {{{prints}}}\n'
    flags = ["-std=c99", "-pedantic", "-Wall", "-Werror", f"-I{fpga_folder}", f"-o{tmp_path}/show"]
    subprocess.run(["gcc", *flags, "-xc", "-"], input=source, text=True, check=True)
    printed = subprocess.check_output(tmp_path / "show", text=True).split()
    assert list(map(float.fromhex, printed)) == list(expected.values())


@pytest.mark.parametrize(
    ("board", "variable", "value", "message"),
    [
        ("KV260", "LUTS", "117121", "synthesised kernel takes 117121 LUTs"),
        ("KV260", "WHS", "-0.020", "hold slack is -0.020"),
        ("KV260", "WPWS", "-0.300", "pulse slack is -0.300"),
        ("KV260", "WNS", "NA", "was not timed"),
        ("KV260", "MHZ", "240", "gives 239.99.* MHz, not 250"),
        ("KV260", "PL_HZ", "96968727", "gives pl_clk0 96.96.* MHz, not 100"),
        ("U250", "MHZ", "fails", "could not link"),
        ("KV260", "URAM", "none", "no row for URAM"),
        ("KV260", "FAILS", "impl_1", "run impl_1 failed"),
        ("KV260", "BOARD_FILES", "zcu104:part0:1.1", "lacks the board files of the KV260"),
        ("KV260", "SYNTHESIS_LOG", "CRITICAL WARNING: [Synth 8-4445] could not", "memory file"),
    ],
)
def test_a_bad_build_fails(board, variable, value, message, folder_for, calls, monkeypatch):
    monkeypatch.setenv(f"FAKE_{variable}", value)
    folder = folder_for(board)
    with pytest.raises(UserError, match=message):
        build_bitstream(folder)
    assert not (folder.path / "build/bitstream").exists()


def test_on_alveo_a_late_clock_of_the_platform_is_no_failure(folder_for, calls, monkeypatch):
    monkeypatch.setenv("FAKE_WNS", "-0.050")
    assert build_bitstream(folder_for("U55C"))["routed"]["clock_mhz"] == 250


def test_a_bitstream_is_kept_only_for_its_own_design_and_budget(folder_for, calls, monkeypatch):
    folder = folder_for("KV260")
    assert build_bitstream(folder) == build_bitstream(folder)
    assert len(calls("write_bitstream")) == 1
    with pytest.raises(UserError, match="over the budget"):
        build_bitstream(edit_design(folder.path, budget_bytes=ROUTED_BYTES - 1))

    faster = edit_design(folder.path, budget_bytes=ROUTED_BYTES, clock_mhz=300)
    write_build_files(faster)
    assert build_bitstream(faster)["routed"]["planned_mhz"] == 300

    monkeypatch.setenv("PATH", "")
    other = faster.design["kernel"] | {"signature": folder.kernel.signature ^ 1}
    for change in ({"board": "ZCU104"}, {"board": "KV260", "kernel": other}):
        assert build_bitstream(edit_design(folder.path, **change))["bitstream"] is None


def test_edited_rtl_is_not_built(folder_for, calls):
    folder = folder_for("KV260")
    with (folder.path / "rtl" / folder.kernel.memories[0]).open("a") as file:
        file.write("0\n")
    with pytest.raises(UserError, match="RTL has changed"):
        build_bitstream(folder)


def test_a_second_build_leaves_the_running_one_alone(folder_for, calls):
    folder = folder_for("KV260")
    (folder.path / "build/vendor/shell").mkdir(parents=True)
    with (folder.path / "build/vendor.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with pytest.raises(UserError, match="Another build"):
            build_bitstream(folder)
    assert (folder.path / "build/vendor/shell").is_dir()


@pytest.mark.parametrize("board", FAMILIES)
def test_the_stand_ins_notice_a_port_that_the_rtl_lacks(board, folder_for, calls):
    folder = folder_for(board)
    write_build_files(replace(folder, kernel=folder.kernel.model_copy(update={"video": True})))
    with pytest.raises(UserError, match="No interface s_axis_video"):
        build_bitstream(folder)
