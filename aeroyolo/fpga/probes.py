"""What is inside the top level, for the simulator and for Yosys. Needs no FINN."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Name = Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")]  # safe in HDL
STREAMER = "WeightStreamer"  # the kind of part that holds weights or a requantiser's constants


class Fifo(BaseModel):
    name: str
    source: str  # the layer that fills it
    reader: str  # the layer that empties it; the same one for windows that wait
    depth: int
    style: str
    input: Name
    output: Name

    @property
    def edge(self) -> str:
        return f"{self.source} -> {self.reader}"


class Tap(BaseModel):
    """A layer's output."""

    layer: str
    stream: Name
    lanes: int
    bits: int


class Part(BaseModel):
    """An instance."""

    name: Name
    kind: str
    layer: str
    other_layer: str | None = None  # that has half of it
    die: int = 0
    module: Name
    parameters: dict[Name, int | Annotated[str, Field(pattern=r"^[\w.]*$")]] = {}

    def share(self, layer: str) -> float:
        owners = [self.layer] if self.other_layer is None else [self.layer, self.other_layer]
        return owners.count(layer) / len(owners)

    def settings(self) -> dict[str, str]:
        """The parameters as HDL has them."""
        return {k: f'"{x}"' if isinstance(x, str) else str(x) for k, x in self.parameters.items()}


class Probes(BaseModel):
    model_config = ConfigDict(extra="allow")  # those of version 2 are kept, and not used

    parts: list[Part]
    tables: list[Name] = []  # of weights or constants
    fifos: list[Fifo]
    taps: list[Tap]
