"""What runs an FPGA folder by default: its board where it can, else the integer reference."""

from pathlib import Path

from aeroyolo.export import reference_runner
from aeroyolo.fpga.board import runner as board_runner
from aeroyolo.fpga.board.hardware import NoBoard
from aeroyolo.fpga.vendor.bitstream import BITSTREAM_FOLDER, NoBitstream
from aeroyolo.progress import say
from aeroyolo.runtime.runner import Runner, RunOptions


def open_runner(path: Path, options: RunOptions) -> Runner:
    """A board that is there and fails is an error, not a reason to use the reference."""
    if (path / BITSTREAM_FOLDER).exists():
        try:
            return board_runner.open_runner(path, options)
        except (NoBitstream, NoBoard) as reason:
            say(f"Using the integer reference. {reason}")
    return reference_runner.open_runner(path, options)
