"""Boards as data: the package's own, and a user's file."""

import json
import re
import subprocess
import sys
from dataclasses import replace

import pytest

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.fpga.boards import BOARDS_FILE, built_in_boards, find_board
from aeroyolo.fpga.folder import open_folder
from aeroyolo.fpga.plan.limits import DoesNotFit, read_limits
from tests.support import STORED
from tests.support.amd import tool_environment

OWN = """[Ultra96]
part = "xczu3eg-sbva484-1-i"
bram18 = 432
uram = 0
dsp = 360
lut = 70_560
dram_bytes_per_second = 2e9
shell.family = "zynq"
shell.board_part = "xilinx.com:ultra96v2:part0"
"""


@pytest.fixture
def own(tmp_path):
    (path := tmp_path / "my board.toml").write_text(OWN)
    return path


def test_boards_are_found_without_finn():
    assert find_board("u55c").dsp == 8304 and find_board("ultra96v2").name == "Ultra96-V2"
    with pytest.raises(UserError, match=r"Did you mean U250.*\.toml"):
        find_board("U2500")
    script = (
        "import sys; from aeroyolo.fpga.boards import find_board; find_board('U50');"
        "sys.exit('finn' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("name", "reason"),
    [("VEK280", "Versal.*DSP58"), ("vck190", "Versal"), ("PYNQ-Z2", "Zynq-7000.*DSP48E1")],
)
def test_a_board_of_another_family_is_told_why(name, reason):
    with pytest.raises(UserError, match=f"{name} is a {reason}.*supported: KV260, KR260"):
        find_board(name)


def test_limits_keep_the_text_that_keys_stored_weight_bits():
    assert repr(read_limits("KV260", dsp=624)) == (
        "Limits(board=Board(name='KV260', part='xck26-sfvc784-2LV-c', bram18=288, uram=64, "
        "dsp=1248, lut=117120, dram_bytes_per_second=4000000000.0), budget_bytes=10000000, "
        "dsp=624, clock_mhz=250.0, fps=None, on_chip=False)"
    )


@pytest.mark.parametrize("name", built_in_boards())
def test_each_boards_table_works_as_a_file_of_its_own(name, own):
    own.write_text(re.search(rf"^\[{name}\]\n(.+\n)+", BOARDS_FILE.read_text(), re.M)[0])
    assert find_board(own) == find_board(name)


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf", b"# caf\xe9\r\n"])
def test_a_file_from_windows_reads_as_a_clean_one(start, own):
    other = own.with_suffix(".TOML")
    other.write_bytes(start + OWN.replace("\n", "\r\n").encode())
    assert find_board(str(other)) == find_board(own)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (OWN, "", "one board, not 0"),
        (OWN, OWN + OWN.replace("Ultra96", "Other"), "one board, not 2"),
        ("[Ultra96]\n", "", r"first line such as \[MYBOARD\]"),
        ("uram = 0", "uram 0", "not valid TOML.*line 4"),
        ("uram = 0\n", "", "uram: Field required"),
        ("uram = 0", "uram = 0\nurams = 4", "urams: Unexpected"),
        ("uram = 0", "uram = -1", "uram: .* greater than or equal to 0"),
        ("dsp = 360", "dsp = 0", "dsp: .* greater than"),
        ("dsp = 360", "dsp = true", "dsp: .* valid integer"),
        ("2e9", "nan", "dram_bytes_per_second"),
        ("2e9", "2", "dram_bytes_per_second"),
        ("xczu3eg-sbva484-1-i", "xc7z020clg400-1", "not an UltraScale"),
        ("xczu3eg-sbva484-1-i", "xcve2802-vsvh1760-2MP-e-S", "not an UltraScale"),
        ('"zynq"', '"versal"', "'zynq', 'alveo'"),
        ('"zynq"', '"alveo"', "platform: Field required"),
        ("ultra96v2", "[exec false]", "board_part: use only letters"),
        ("[Ultra96]", '["$(false)"]', "name: use only letters"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(old, new, message, own):
    own.write_text(OWN.replace(old, new))
    with pytest.raises(UserError, match=f"my board.toml.*{message}"):
        find_board(own)


def test_options_hold_a_users_board_whole_so_that_an_edit_changes_them(own):
    limits = read_limits(own)
    stored = json.loads(json.dumps(limits.options()))
    own.write_text(OWN.replace("432", "400"))
    assert read_limits(**stored) == limits
    assert read_limits(own) == replace(limits, board=replace(limits.board, bram18=400))
    assert read_limits(own).options() != stored


@pytest.mark.slow
def test_a_refusal_never_offers_a_users_board_by_its_name(own):
    with pytest.raises(DoesNotFit, match="These do fit") as refusal:
        api.plan("yolov5p", size=64, board=own, budget="1kB", dsp=3)
    assert "--board Ultra96" not in str(refusal.value)


@pytest.mark.slow
def test_a_users_board_goes_to_a_bitstream_and_outlives_its_file(own, tmp_path, monkeypatch):
    fakes = {"FAKE_BOARD_FILES": "xilinx.com:ultra96v2:part0:1.2", "FAKE_URAM": "none"}
    for name, value in (tool_environment(tmp_path / "calls") | fakes).items():
        monkeypatch.setenv(name, value)
    out = tmp_path / "design"
    result = api.export(STORED / "int8.onnx", "fpga", out, board=own, dsp=40)
    assert (result["board"], result["uram"], result["routed"]["board"]) == ("Ultra96", 0, "Ultra96")
    assert "xczu3eg-sbva484-1-i" in (tmp_path / "calls").read_text()

    own.write_text(OWN.replace("484-1-i", "484-2-i"))  # the same RTL, for another part
    board = find_board(own)
    api.export(STORED / "int8.onnx", "fpga", out, board=own, dsp=40)
    assert "xczu3eg-sbva484-2-i" in (tmp_path / "calls").read_text()

    own.unlink()
    assert open_folder(out).board == board
    with pytest.raises(UserError, match="Ultra96 needs its PYNQ image"):
        api.Detector(out, backend="board")
