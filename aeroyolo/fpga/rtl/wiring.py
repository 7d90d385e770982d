"""The top level: which parts there are, and the wires between them. It has no logic of its own."""

from collections import Counter
from collections.abc import Iterable, Sequence

from aeroyolo.fpga.constants import BEAT_BITS, REQUEST_BITS
from aeroyolo.fpga.kernel import CONTROL_PORT, MEMORY_PORT, VIDEO_PORT, Register
from aeroyolo.fpga.probes import Part
from aeroyolo.fpga.rtl.signals import CONTROL, MASTER, VIDEO
from aeroyolo.fpga.rtl.streamers import Streamer, table_stream
from aeroyolo.fpga.rtl.transfers import Transfer
from aeroyolo.fpga.stage import ASKS_FOR_CONSTANTS, Stage
from aeroyolo.ir.card import Size

Connections = dict[str, str]  # by port, the HDL of what it is joined to

LOAD_BITS = 34
CROSSING = "DieCrossing"
# Between `ay_master` and each client, in bits. The readers share the data.
READING = {"wanted": 1, "request": REQUEST_BITS, "granted": 1, "arrives": 1, "done": 1}
WRITING = {"wanted": 1, "request": REQUEST_BITS, "granted": 1, "leaves": 1, "done": 1}
WRITING |= {"data": BEAT_BITS}


class Wiring:
    """`image_layer` is the network's input, to which the parts that serve all layers are put.

    Whatever goes from one die to another passes a register on each side of each border.
    """

    def __init__(self, image_layer: str, stages: Sequence[Stage]) -> None:
        self.image_layer = image_layer
        self.wires: dict[str, int] = {"pixel": 24}  # their bits, or 0 for a single wire
        self.instances: list[tuple[Part, Connections]] = []
        self._made_on = {name: stage.die for stage in stages for name in stage.outputs}
        self._last_die = max(stage.die for stage in stages)
        self._resets = Counter[int]()  # by die
        # Weights must not overtake the reset, which waits as long as the furthest die takes.
        self._load = self._through([0] * self._last_die, self._wire("load", LOAD_BITS))
        self._load_die = 0

    def add_unit(self, stage: Stage) -> None:
        connections: Connections = {}
        for side, names, width in (
            ("in", stage.inputs, stage.op.get_instream_width),
            ("out", stage.outputs, stage.op.get_outstream_width),
        ):
            for port, name in enumerate(names):
                self._declare(name, width(port))
                ports = [f"{side}{port}_V_{x}" for x in ("TDATA", "TVALID", "TREADY")]
                near = self._brought(name, stage.die, stage.layer.name) if side == "in" else name
                connections |= _stream(ports, near)
        if stage.kind in ASKS_FOR_CONSTANTS:
            table = table_stream(stage)
            connections |= {"constants": f"{table}_data", "next": f"{table}_next"}
        name, layer = stage.name, stage.layer.name
        self._add(
            Part(name=f"{name}_unit", kind=stage.kind, layer=layer, die=stage.die, module=name),
            connections,
        )

    def add_streamer(self, streamer: Streamer) -> None:
        chain = {"load_in": f"{LOAD_BITS}'d0", "load_out": ""}
        if not streamer.file:
            chain["load_in"] = self._load_on(streamer.part.die)
            chain["load_out"] = self._load = self._wire(f"{streamer.part.name}_load", LOAD_BITS)
        words = _joined(self._wire(f"{x}_data", bits) for x, bits in streamer.streams.items())
        steps = _joined(self._wire(f"{x}_next") for x in streamer.streams)
        self._add(streamer.part, {**chain, "next": steps, "odat": words})

    def add_video(self, stream: str, size: Size) -> None:
        part = self._shared("video", "VideoInput", "ay_video", COLUMNS=size[0], ROWS=size[1])
        counted = {name: self._wire(f"frame_{name}") for name in ("mended", "dropped")}
        bus = {name: f"{VIDEO_PORT}_{name}" for name in VIDEO}
        self._add(part, bus | counted | self._frame_source(stream))

    def add_transfers(self, transfers: Sequence[Transfer]) -> None:
        clients: dict[str, list[str]] = {"read": [], "write": []}
        for index, transfer in enumerate(transfers):
            name, role = transfer.port.name, transfer.port.role
            own = {"base": f"bases[{64 * index}+:64]"}
            if transfer.read:
                clients["read"].append(name)
                own |= {f"read_{x}": self._wire(f"{name}_read_{x}", n) for x, n in READING.items()}
                own |= {"read_data": "read_data", **_stream(_OUTPUT, transfer.read)}
            if transfer.written:
                clients["write"].append(name)
                own |= {
                    f"write_{x}": self._wire(f"{name}_write_{x}", n) for x, n in WRITING.items()
                }
                own |= _stream(_INPUT, self._brought(transfer.written, 0, transfer.part.layer))
            if role == "frames":
                del own["read_done"]
                own |= {"slots": "slots", **self._frame_source(transfer.read)}
            elif role == "results":
                stored = self._wire(f"{name}_stored")
                own |= {"slots": "slots", "allowed": "1'b1", "stored_frame": stored}
            self._add(transfer.part, own)
        self._add_master(clients["read"], clients["write"])

    def add_control(self, transfers: Sequence[Transfer], signature: int) -> None:
        """Last, as it ends the chain of loaders and gives every part its reset."""
        stored = [f"{x.port.name}_stored" for x in transfers if x.port.role == "results"]
        sizes = {"PORTS": len(transfers), "HEADS": len(stored)}
        offsets = {register.name: register.value for register in Register}
        counted = ("frame_mended", "frame_dropped")
        connections = {
            **{name: f"{CONTROL_PORT}_{name}" for name in CONTROL if name != "wstrb"},
            **{name: name for name in ("slots", "frame_waits", "frame_asked", "refused")},
            **{name: name if name in self.wires else "1'b0" for name in counted},
            "bases": self._wire("bases", 64 * len(transfers)),
            "head_stored": _joined(stored),
            "load_first": "load",
            "load_last": self._load_on(0),
            "signature": f"32'd{signature}",
            "interrupt": "interrupt",
            "bus_reset_n": "ap_rst_n",
        }
        self.wires |= {"slots": 8, "rst": 0}
        for die, count in self._resets.items():
            # All dies get it in the same cycle.
            rst = self._through((min(x + 1, die) for x in range(self._last_die)), "rst", first=1)
            tree = self._shared(f"reset_tree{die}", "Resets", "ay_resets", die, COUNT=count)
            ports = {"clk": "ap_clk", "rst": rst, "resets": self._wire(f"resets{die}", count)}
            self.instances.append((tree, ports))
        control = self._shared("control", "Control", "ay_control", **offsets, **sizes)
        self.instances.append((control, connections | {"clk": "ap_clk", "rst": "rst"}))

    def _add_master(self, readers: Sequence[str], writers: Sequence[str]) -> None:
        connections = {name: f"{MEMORY_PORT}_{name}" for name in MASTER}
        for side, clients, signals in (("read", readers, READING), ("write", writers, WRITING)):
            for name in signals:
                connections[f"{side}_{name}"] = _joined(f"{x}_{side}_{name}" for x in clients)
        if not readers:  # video, and no skips
            connections |= {"read_wanted": "1'b0", "read_request": f"{REQUEST_BITS}'d0"}
        connections["read_data"] = self._wire("read_data", BEAT_BITS)
        counts = {"READERS": max(1, len(readers)), "WRITERS": len(writers)}
        part = self._shared("master", "Master", "ay_master", **counts)
        self._add(part, connections | {"refused": self._wire("refused")})

    def _frame_source(self, stream: str) -> Connections:
        counts = {"allowed": self._wire("frame_waits"), "asked_frame": self._wire("frame_asked")}
        return _stream(_OUTPUT, stream) | counts | {"odat": "pixel"}

    def _brought(self, stream: str, die: int, layer: str) -> str:
        """The stream's name on this die."""
        bits = self.wires[f"{stream}_data"]
        for stop in _route(self._made_on.get(stream, 0), die):
            name = f"crossing{len(self.instances)}"
            part = self._shared(f"{name}_slice", CROSSING, "ay_skid", stop, WIDTH=bits)
            self._declare(name, bits)
            connections = _stream(_INPUT, stream) | _stream(_OUTPUT, name)
            self._add(part.model_copy(update={"layer": layer}), connections)
            stream = name
        return stream

    def _through(self, dies: Iterable[int], wire: str, first: int = 0) -> str:
        """A signal that needs no ready, behind a register on each of these dies."""
        bits = self.wires[wire]
        for die in dies:
            name = self._wire(f"crossing{len(self.instances)}", bits)
            sizes = {"WIDTH": max(1, bits), "FIRST": first}
            part = self._shared(f"{name}_register", CROSSING, "ay_copy", die, **sizes)
            self.instances.append((part, {"clk": "ap_clk", "now": wire, "later": name}))
            wire = name
        return wire

    def _load_on(self, die: int) -> str:
        self._load, self._load_die = self._through(_route(self._load_die, die), self._load), die
        return self._load

    def _shared(self, name: str, kind: str, module: str, die: int = 0, **parameters: int) -> Part:
        return Part(
            name=name,
            kind=kind,
            layer=self.image_layer,
            die=die,
            module=module,
            parameters={**parameters},
        )

    def _add(self, part: Part, connections: Connections) -> None:
        reset = f"resets{part.die}[{self._resets[part.die]}]"
        self._resets[part.die] += 1
        self.instances.append((part, connections | {"clk": "ap_clk", "rst": reset}))

    def _declare(self, stream: str, bits: int) -> None:
        self.wires |= {f"{stream}_data": bits, f"{stream}_valid": 0, f"{stream}_ready": 0}

    def _wire(self, name: str, bits: int = 0) -> str:
        self.wires[name] = bits
        return name


def _route(start: int, end: int) -> list[int]:
    """The die on each side of each border on the way."""
    step = 1 if end > start else -1
    return [side for die in range(start, end, step) for side in (die, die + step)]


def _stream(ports: Sequence[str], name: str) -> Connections:
    return dict(zip(ports, (f"{name}_{x}" for x in ("data", "valid", "ready")), strict=True))


_INPUT, _OUTPUT = ("idat", "ivld", "irdy"), ("odat", "ovld", "ordy")


def _joined(names: Iterable[str]) -> str:
    """The first in the low bits."""
    listed = ", ".join(reversed(list(names)))
    return listed and f"{{{listed}}}"
