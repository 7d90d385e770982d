"""The streams inside the top level that the simulator watches. Needs no FINN."""

from typing import Annotated

from pydantic import BaseModel, Field

Stream = Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")]  # safe in HDL


class Fifo(BaseModel):
    name: str
    source: str  # the layer that fills it
    reader: str  # the layer that empties it; the same one for windows that wait
    depth: int
    style: str
    input: Stream
    output: Stream

    @property
    def edge(self) -> str:
        return f"{self.source} -> {self.reader}"


class Tap(BaseModel):
    """A layer's output."""

    layer: str
    stream: Stream
    lanes: int
    bits: int


class Probes(BaseModel):
    streams: list[Stream]
    fifos: list[Fifo]
    taps: list[Tap]
