import pytest

from aeroyolo.fpga.folder import open_folder
from aeroyolo.fpga.sim.verilator import build_simulator


@pytest.fixture(scope="session")
def compiled_folder(fpga_folder, once):
    """`fpga_folder`, with its simulator compiled once for all tests and workers."""
    once("simulator", lambda _: build_simulator(open_folder(fpga_folder)))
    return fpga_folder
