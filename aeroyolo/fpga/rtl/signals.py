"""The top level's signals, for the RTL and for its test bench."""

from aeroyolo.fpga.constants import BEAT_BITS
from aeroyolo.fpga.kernel import (
    ADDRESS_BITS,
    CONTROL_ADDRESS_BITS,
    CONTROL_PORT,
    MEMORY_PORT,
    VIDEO_PORT,
)

Signals = dict[str, tuple[bool, int]]  # by name: whether the kernel reads it, and its bits

_FROM_SLAVE = (
    "awready",
    "wready",
    "bvalid",
    "bresp",
    "arready",
    "rvalid",
    "rdata",
    "rlast",
    "rresp",
)


def _channels(address: dict[str, int], data: dict[str, int]) -> dict[str, int]:
    fields = {"aw": address, "w": data | {"strb": data["data"] // 8}, "b": {"resp": 2}}
    fields |= {"ar": address, "r": data | {"resp": 2}}
    return {
        channel + field: bits
        for channel, own in fields.items()
        for field, bits in ({"valid": 1, "ready": 1} | own).items()
    }


CONTROL = _channels({"addr": CONTROL_ADDRESS_BITS}, {"data": 32})
MASTER = _channels(
    {"addr": ADDRESS_BITS, "len": 8, "size": 3, "burst": 2, "cache": 4, "prot": 3},
    {"data": BEAT_BITS, "last": 1},
)
VIDEO = {"tdata": 24, "tuser": 1, "tlast": 1, "tvalid": 1, "tready": 1}


def kernel_signals(video: bool) -> Signals:
    signals = {"ap_clk": (True, 1), "ap_rst_n": (True, 1), "interrupt": (False, 1)}
    signals |= {f"{CONTROL_PORT}_{x}": (x not in _FROM_SLAVE, bits) for x, bits in CONTROL.items()}
    signals |= {f"{MEMORY_PORT}_{x}": (x in _FROM_SLAVE, bits) for x, bits in MASTER.items()}
    if video:
        signals |= {f"{VIDEO_PORT}_{x}": (x != "tready", bits) for x, bits in VIDEO.items()}
    return signals
