"""The accelerator as the host and the shell see it: its registers, ports and files. No FINN."""

from enum import IntEnum
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

TOP = "aeroyolo_kernel"  # with ap_clk, ap_rst_n, interrupt and the interfaces below
INSTANCE = f"{TOP}_1"  # its name in the block design and in the xclbin
CONTROL_PORT, MEMORY_PORT, VIDEO_PORT = "s_axi_control", "m_axi_memory", "s_axis_video"
CONTROL_ADDRESS_BITS = 12
ADDRESS_BITS = 64
MOST_SLOTS = 255
# For the tools that lack AMD's primitive. It is no part of a design.
DSP_MODEL = Path(__file__).parent / "rtl" / "hdl" / "DSP48E2.sv"


class Register(IntEnum):
    """32-bit registers. The first 16 bytes are left free, as Vitis reserves them."""

    RUN = 0x10  # 0 holds the network in reset, clears the counts and lets weights in
    SIGNATURE = 0x14  # read only: tells one design from another
    SLOTS = 0x18  # frames that the buffers of frames and results hold, as a ring
    SUBMITTED = 0x1C  # frames that the host has put in the ring; for video, has made room for
    FINISHED = 0x20  # read only: frames whose results are all in memory
    BUS_ERROR = 0x24  # read only: 1 once memory has refused an access
    WEIGHT_SUM = 0x28  # read only: the sum of the words that reached a weight memory
    INTERRUPTS = 0x2C  # 1 raises the interrupt while FINISHED differs from COLLECTED
    COLLECTED = 0x30  # write only: frames whose results the host has seen
    MENDED = 0x34  # read only, in 16 bits: frames of video that were not of the right size
    DROPPED = 0x38  # read only, in 16 bits: frames of video that found no free slot
    ADDRESSES = 0x40  # 8 bytes for each port, the low word first
    WEIGHTS = 0x800  # every word from here to the end takes the next word of weights


WEIGHT_WINDOW_WORDS = (2**CONTROL_ADDRESS_BITS - Register.WEIGHTS) // 4
FrameInput = Literal["memory", "stream"]
PortRole = Literal["frames", "results", "skip"]
FileName = Annotated[str, Field(pattern=r"^\w[\w.]*$")]  # safe in Tcl and in commands


class Port(BaseModel):
    """A reader or a writer of the board's memory, with a buffer of its own."""

    model_config = ConfigDict(frozen=True)

    name: str = Field(pattern=r"^[a-z][a-z0-9_]*$")
    role: PortRole
    offset: int  # of the register that takes the buffer's address
    bytes: int = Field(gt=0)  # of one slot; for a skip, of the whole buffer


class Kernel(BaseModel):
    model_config = ConfigDict(frozen=True)

    signature: int
    ports: tuple[Port, ...]  # any frames, then each head's results, then the skips
    sources: tuple[FileName, ...]  # HDL files in the folder of RTL
    memories: tuple[FileName, ...]  # files there that the HDL reads with $readmemh, by bare name
    weight_words: int  # that the host must load
    video: bool = False  # whether frames come by VIDEO_PORT, and not from memory

    def ports_of(self, role: str) -> list[Port]:
        return [port for port in self.ports if port.role == role]
