"""Each of our RTL modules alone in Verilator, on random data with random stalls on both sides."""

import subprocess
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from aeroyolo.fpga.constants import BEAT_BITS, CONSTANT_LATENCY, WEIGHT_LATENCY
from aeroyolo.fpga.rtl.signals import MASTER
from aeroyolo.fpga.rtl.sources import MODULE_FILES, read_sources
from aeroyolo.fpga.rtl.wiring import READING, WRITING
from aeroyolo.fpga.sim.verilator import MODELS, ONE_FILE, QUICK, compile_bench
from tests.support import SUPPORT

pytestmark = pytest.mark.slow

LOADING, CYCLES = 6500, 24_000
RNG = np.random.default_rng(0)


@dataclass
class Stream:
    values: np.ndarray  # (words, lanes)
    bits: int

    @property
    def width(self):
        return self.values.shape[1] * self.bits

    @property
    def words(self):
        mask, rows = 2**self.bits - 1, self.values.tolist()
        return [sum((x & mask) << (self.bits * lane) for lane, x in enumerate(row)) for row in rows]


@dataclass
class Case:
    hdl: str  # between the streams idat/ivld/irdy and odat/ovld/ordy
    inputs: list[Stream]
    outputs: list[Stream]
    endless: bool = False
    files: dict[str, Stream] = field(default_factory=dict)


def random(words, lanes, bits, signed=False):
    """A third of the values are the least or the greatest."""
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    reach = (high - low) // 4
    return Stream(RNG.integers(low - reach, high + reach + 1, (words, lanes)).clip(low, high), bits)


def fork(outputs):
    x = random(500, 3, 7)
    return Case(f"ay_fork #(21, {outputs}) unit (.*);", [x], [x] * outputs)


def add(lanes, a_signed, b_signed):
    a, b = (random(500, lanes, 7 + signed, signed) for signed in (a_signed, b_signed))
    hdl = f"ay_add #({lanes}, {a.bits}, {a_signed}, {b.bits}, {b_signed}, 10) unit (.*);"
    return Case(hdl, [a, b], [Stream(a.values + b.values, 10)])


def concat(lanes, words, signed):
    inputs = [random(60 * n, lanes, 7 + s, s) for n, s in zip(words, signed, strict=True)]
    bits = max(x.bits for x in inputs)
    narrow = sum((x.bits < bits) << port for port, x in enumerate(inputs))
    joined = np.concatenate([x.values.reshape(60, -1) for x in inputs], axis=1)
    width = sum(x.width for x in inputs)
    counts = ", ".join(f"16'd{n}" for n in words[::-1])
    hdl = f"ay_concat #({len(words)}, {lanes}, {bits}, {{{counts}}}, {narrow}, {width}) unit (.*);"
    return Case(hdl, inputs, [Stream(joined.reshape(-1, lanes), bits)])


def pool(lanes, taps, signed):
    x = Stream(RNG.integers(0, 256, (80 * taps, lanes)) - 128 * signed, 8)
    largest = x.values.reshape(80, taps, lanes).max(axis=1)
    return Case(f"ay_pool #({lanes}, 8, {signed}, {taps}) unit (.*);", [x], [Stream(largest, 8)])


def rom(table, latency, style="distributed"):
    """The memory that a unit asks for its constants."""
    return f"""logic next;  logic [{table.width - 1}:0] constants;
    ay_weights #({table.width}, {len(table.values)}, 1, {latency}, "{style}", "NAME_rom") rom (
        .load_in(0), .load_out(), .odat(constants), .*);"""


def depthwise(lanes, taps, signed, bits):
    x, w = random(80 * taps, lanes, 8, signed), random(2 * taps, lanes, bits, True)
    sums = (x.values * np.tile(w.values, (40, 1))).reshape(80, taps, lanes).sum(axis=1)
    hdl = f"ay_depthwise #({lanes}, {taps}, 8, {signed}, {bits}, 21, 2) unit (.*);"
    return Case(rom(w, WEIGHT_LATENCY) + hdl, [x], [Stream(sums, 21)], files={"rom": w})


def mvau(words, groups, pe, simd, chain, bits, signed, queue):
    """The first vectors and outputs have the greatest and the least sums that there are."""
    x, w = random(60 * words, simd, bits, signed), random(groups * words, simd * pe, 8, True)
    weights = w.values.clip(-127, out=w.values).reshape(groups, words, simd, pe)
    vectors = x.values.reshape(60, words, simd)
    weights[0, ..., :2], weights[-1, ..., -1] = -127, 127
    vectors[0], vectors[1] = x.values.min(), x.values.max()
    sums = np.einsum("vws,gwsp->vgp", vectors, weights).reshape(-1, pe)
    hdl = f"""ay_mvau #({words}, {groups}, {pe}, {simd}, {chain}, {bits}, {signed}, 8, 24, {queue})
        unit (.*);"""
    return Case(rom(w, WEIGHT_LATENCY) + hdl, [x], [Stream(sums, 24)], files={"rom": w})


def requant(lanes, sum_bits, least_shift, greatest_shift, bits, signed):
    """Sums of every size, so that some are clipped by each bit that is lost, and some by none."""
    multiplier_bits, shape = 25 if sum_bits <= 18 else 18, (12, lanes)
    multiplier = RNG.integers(2 ** (multiplier_bits - 2), 2 ** (multiplier_bits - 1), shape)
    shift = RNG.integers(least_shift, greatest_shift + 1, shape)
    offset = RNG.integers(-(2**shift), 2**shift) * 50
    x = random(1200, lanes, sum_bits, True)
    x.values >>= RNG.integers(0, sum_bits, x.values.shape)
    exact = (x.values.reshape(-1, *shape) * multiplier + offset) >> shift
    least = -(2 ** (bits - 1)) * signed
    output = Stream(exact.reshape(-1, lanes).clip(least, least + 2**bits - 1), bits)
    shift_bits = max(1, (greatest_shift - least_shift).bit_length())
    words = (offset.astype(object) << shift_bits | shift - least_shift) << multiplier_bits
    table = Stream(words | multiplier, 2 * multiplier_bits + sum_bits + shift_bits)
    hdl = f"""ay_requant #({lanes}, {sum_bits}, {multiplier_bits}, {least_shift}, {greatest_shift},
        {bits}, {signed}) unit (.*);"""
    style = "block" if signed else "distributed"
    return Case(rom(table, CONSTANT_LATENCY, style) + hdl, [x], [output], files={"rom": table})


def table(lanes, index_bits):
    entries = RNG.integers(0, 256, 2**index_bits, np.uint8)
    x = Stream(RNG.integers(0, len(entries), (900, lanes)), index_bits)
    literal = f"{8 * len(entries)}'h{entries[::-1].tobytes().hex()}"
    hdl = f"ay_table #({lanes}, {index_bits}, 8, {literal}) unit (.*);"
    return Case(hdl, [x], [Stream(entries[x.values], 8)])


def pad(words, rows, columns, padding, value):
    x, sides = random(5 * rows * columns * words, 2, 8, value < 0), (padding, padding)
    frames = x.values.reshape(5, rows, columns, -1)
    padded = np.pad(frames, ((0, 0), sides, sides, (0, 0)), constant_values=value)
    hdl = f"ay_pad #(2, 8, {words}, {rows}, {columns}, {padding}, {value}) unit (.*);"
    return Case(hdl, [x], [Stream(padded.reshape(-1, 2), 8)], endless=True)


def windows_of(words, rows, columns, kernel, stride, dilation):
    """Three frames, and their windows as (frames, rows, columns, words, lanes, kernel, kernel)."""
    x, span = random(3 * rows * columns * words, 2, 7), (kernel - 1) * dilation + 1
    view = sliding_window_view(x.values.reshape(3, rows, columns, words, 2), (span, span), (1, 2))
    return x, view[:, ::stride, ::stride, ..., ::dilation, ::dilation]


def window(words, rows, columns, kernel, stride, dilation, depthwise, pixels, memory):
    x, view = windows_of(words, rows, columns, kernel, stride, dilation)
    taps = view.transpose(0, 1, 2, *((3, 5, 6, 4) if depthwise else (5, 6, 3, 4)))
    hdl = f"""ay_window #(14, {words}, {rows}, {columns}, {kernel}, {stride}, {dilation},
        {depthwise}, {pixels}{memory}) unit (.*);"""
    return Case(hdl, [x], [Stream(taps.reshape(-1, 2), 7)])


def whole_window(rows, columns, kernel, stride, dilation):
    x, view = windows_of(1, rows, columns, kernel, stride, dilation)
    taps = view.transpose(0, 1, 2, 5, 6, 3, 4).reshape(-1, 2 * kernel**2)
    hdl = f"ay_whole_window #(14, {rows}, {columns}, {kernel}, {stride}, {dilation}) unit (.*);"
    return Case(hdl, [x], [Stream(taps, 7)])


def converter(lanes, new_lanes):
    x = random(240 * new_lanes, lanes, 20)
    hdl = f"ay_converter #({x.width}, {20 * new_lanes}) unit (.*);"
    return Case(hdl, [x], [Stream(x.values.reshape(-1, new_lanes), 20)])


def fifo(lanes, rows, first_bank, style):
    x = random(1500, lanes, 8)
    return Case(f'ay_fifo #({x.width}, {rows}, {first_bank}, "{style}") unit (.*);', [x], [x])


def video(*frames):
    """Each frame is the lengths of its lines. The first's start is missed, as at switching on."""
    words, expected = [], np.full((len(frames) - 1, 3, 4, 3), 114)
    for number, lengths in enumerate(frames):
        for row, length in enumerate(lengths):
            rgb, flags = RNG.integers(0, 256, (length, 3)), np.zeros((length, 1), int)
            flags[-1] |= 1
            flags[0] |= 2 * (number > 0 and row == 0)
            words.append(np.hstack([rgb[:, [1, 2, 0]], flags]))
            if number and row < 3:
                expected[number - 1, row, :length] = rgb[:4]
    hdl = """ay_video #(3, 4) unit (.tdata(idat[23:0]), .tlast(idat[24]), .tuser(idat[25]),
        .tvalid(ivld), .tready(irdy), .allowed(1), .asked_frame(), .mended(), .dropped(), .*);"""
    return Case(hdl, [Stream(np.vstack(words), 8)], [Stream(expected.reshape(-1, 3), 8)])


def upsample(words, columns):
    x = random(40 * columns * words, 2, 7)
    doubled = x.values.reshape(40, columns, words, 2).repeat(2, axis=0).repeat(2, axis=1)
    hdl = f"ay_upsample #(14, {words}, {columns}) unit (.*);"
    return Case(hdl, [x], [Stream(doubled.reshape(-1, 2), 7)])


def looped(table):
    return Stream(np.tile(table.values, (5, 1)), table.bits)


def host_words(table, pack, row_words, rows=0):
    packed = Stream(table.values.reshape(len(table.values) // pack, -1), table.bits).words
    packed += [0] * (rows - len(packed))
    return [row >> (32 * part) & 0xFFFFFFFF for row in packed for part in range(row_words)]


def loading(words):
    """The words before and after its own are another memory's."""
    words = [(1 << 32) | 5, *words, 7, 9]
    hdl = f"""logic [32:0] word;  logic valid;
    source #(33, {len(words)}, "NAME_host") host (clk, now > 20, word, valid, 1'b1);
    wire [33:0] load_in = {{valid && now > 20, word}}, load_out;"""
    return hdl, {"host": Stream(np.array(words)[:, None], 33)}


def fixed_weights(rows, lanes, style):
    table = random(rows, lanes, 5)
    hdl = f"""ay_weights #({table.width}, {rows}, 1, {WEIGHT_LATENCY}, "{style}", "NAME_rom") unit (
        .load_in(0), .load_out(), .*);"""
    return Case(hdl, [], [looped(table)], True, {"rom": table})


def loaded_weights(rows, pack, lanes):
    table = random(rows * pack, lanes, 6)
    hdl, files = loading(host_words(table, pack, -(-table.width * pack // 32)))
    hdl += f'ay_weights #({table.width}, {rows}, {pack}, {WEIGHT_LATENCY}, "ultra") unit (.*);'
    return Case(hdl, [], [looped(table)], True, files)


def weight_pair():
    a, b = random(33 * 4, 2, 8), random(21, 9, 8)
    words = host_words(a, 4, 3, rows=2048) + host_words(b, 1, 3)
    hdl = f"""logic [32:0] words[{len(words)}];  initial $readmemh("NAME_host", words);
    wire [33:0] load_in = now >= 20 && now < {20 + len(words)} ? {{1'b1, words[now - 20]}} : 0;
    ay_weight_pair #(16, 33, 4, 72, 21, 1) unit (.load_out(), .*);"""
    return Case(hdl, [], [looped(a), looped(b)], True, {"host": Stream(np.c_[words], 33)})


CLIENT = {f"read_{x}": n for x, n in READING.items()} | {
    f"write_{x}": n for x, n in WRITING.items()
}


def memory(latency, clients=1):
    signals = MASTER | {name: clients * bits for name, bits in CLIENT.items()}
    wires = "".join(f"logic [{bits - 1}:0] {name};\n" for name, bits in signals.items())
    return f"""{wires} wire [63:0] base = BASE;  wire [{BEAT_BITS - 1}:0] read_data;
    ay_master #({clients}, {clients}) master (.refused(), .*);
    ay_memory_model memory (.latency({latency}), .stall_percent(40), .busy(), .*);"""


def dram_fifos(latency, *skips):
    """All through one master."""
    hdl, streams = memory(latency, len(skips)), []
    for i, (bits, words, cells) in enumerate(skips):
        own = "".join(f".{name}({name}[{i * n}+:{n}]), " for name, n in CLIENT.items())
        own += "".join(f".{name}({name}[{i}]), " for name in ("ivld", "irdy", "ovld", "ordy"))
        lanes = f"[{sum(x.width for x in streams)}+:{bits}]"
        hdl += f"""ay_dram_fifo #({bits}, {words}, {cells}) unit{i} (
            {own} .base(base + {4096 * i}), .idat(idat{lanes}), .odat(odat{lanes}), .*);"""
        streams.append(random(6 * words, bits // 7, 7))
    return Case(hdl, streams, streams)


def long_fifo(bits, words, rows, style):
    x = random(3000 // words * words, bits // 7, 7)
    hdl = f'ay_long_fifo #({bits}, {words}, {72 // bits}, {rows}, {rows}, "{style}") unit (.*);'
    return Case(hdl, [x], [x])


def writer_and_reader(word_bytes, words):
    """Through a ring of three slots, as the host would let them."""
    x, cells = random(8 * words, word_bytes, 8), -(-word_bytes * words // 256)
    hdl = f"""{memory(30)} int begun, written, asked, read;
    always_ff @(posedge clk) {{begun, written, asked, read}} <= rst ? 0 :
        {{begun + write_granted, written + write_done, asked + read_granted, read + read_done}};
    ay_writer #({word_bytes}, {words}, {cells}) writer (
        .slots(3), .allowed(begun < read + {3 * cells}), .stored_frame(), .*);
    ay_reader #({word_bytes}, {words}, {cells}) reader (
        .slots(3), .allowed(asked < written), .asked_frame(), .*);"""
    return Case(hdl, [x], [x])


WHOLE = (4, 4, 4)
CASES = {
    f"{make.__name__}{index}": make(*arguments)
    for make, variants in {
        fork: [(2,), (5,)],
        add: [(1, 0, 0), (3, 1, 0), (2, 0, 1), (4, 1, 1)],
        concat: [(1, (1, 1), (0, 0)), (2, (3, 1, 2), (0, 1, 0)), (4, (2, 5, 1, 1, 3), (1,) * 5)],
        pool: [(1, 25, 0), (4, 9, 1)],
        depthwise: [(1, 9, 0, 8), (3, 25, 1, 8), (2, 1, 1, 4)],
        mvau: [
            (1, 1, 2, 1, 1, 8, 1, 16),
            (1, 3, 3, 8, 8, 8, 0, 32),
            (5, 2, 4, 27, 9, 7, 0, 4),
            (6, 1, 7, 4, 2, 8, 1, 2),
            (4, 4, 1, 3, 3, 8, 0, 1),
        ],
        requant: [(1, 20, 22, 33, 7, 0), (2, 10, 23, 23, 8, 1), (3, 27, 16, 28, 16, 1)],
        table: [(1, 8), (3, 9)],
        pad: [(1, 3, 4, 1, 0), (3, 2, 1, 2, -128), (2, 1, 3, 3, 201)],
        window: [
            (1, 6, 7, 3, 1, 1, 0, 17, ""),  # no room to spare
            (3, 8, 10, 3, 2, 1, 0, 35, ', 64, "block"'),
            (2, 7, 8, 3, 1, 2, 1, 42, ', 84, "ultra"'),
            (1, 6, 6, 1, 2, 1, 0, 9, ""),
            (2, 6, 4, 2, 2, 1, 0, 12, ""),
        ],
        whole_window: [(10, 12, 6, 2, 1), (7, 8, 3, 1, 2), (6, 8, 3, 2, 1)],
        converter: [(1, 5), (3, 6), (2, 1), (24, 8)],
        fifo: [(1, 4, 4, "distributed"), (40, 21, 16, "block"), (2, 9, 9, "ultra")],
        video: [[(2, 4), WHOLE, (4, 2), WHOLE, (1,), (6, 1, 5), (4, 4, 4, 4), (4, 9), WHOLE]],
        upsample: [(1, 1), (1, 4), (3, 5), (4, 1)],
        fixed_weights: [(1, 3, "distributed"), (37, 3, "block"), (130, 20, "distributed")],
        loaded_weights: [(1, 1, 2), (19, 3, 4), (16, 1, 11)],
        weight_pair: [()],
        dram_fifos: [(5, (7, 700, 2)), (150, (21, 64, 3), (112, 37, 9), (14, 3, 4))],
        long_fifo: [(7, 64, 8, "block"), (14, 3, 5, "block"), (35, 501, 64, "ultra")],
        writer_and_reader: [(3, 256), (2, 135), (30, 41), (16, 17), (18, 1)],
    }.items()
    for index, arguments in enumerate(variants)
}


def bench_block(name, case, base):
    lines = []
    for side, streams in (("i", case.inputs), ("o", case.outputs)):
        first = 0
        if streams:
            lines.append(f"logic [{sum(x.width for x in streams) - 1}:0] {side}dat;")
            lines.append(f"logic [{len(streams) - 1}:0] {side}vld, {side}rdy;")
        for port, x in enumerate(streams):
            kind = f'sink #({x.width}, "{name}/{port}")'
            if side == "i":
                kind = f'source #({x.width}, {len(x.values)}, "{name}_{port}")'
            elif not case.inputs:  # a memory, which is asked and not waited for
                kind = f'asker #({x.width}, "{name}/{port}", {WEIGHT_LATENCY})'
            ports = f"{side}dat[{first}+:{x.width}], {side}vld[{port}], {side}rdy[{port}]"
            lines.append(f"{kind} {side}{port} (clk, on, {ports});")
            first += x.width
    if not case.inputs:
        lines.append(f"wire [{len(case.outputs) - 1}:0] next = ordy;")
    hdl = case.hdl.replace("NAME", name).replace("BASE", str(base))
    return "\n".join([f"if (1) begin : {name}", *lines, hdl, "end"])


@pytest.fixture(scope="module")
def results(once):
    return once("modules", run_all_cases)


def run_all_cases(folder):
    """For each of three seeds, the words that came out, by case and port."""
    blocks = [bench_block(*item, 256 + 16384 * index) for index, item in enumerate(CASES.items())]
    bench = f"""module bench (input logic clk);
    int now = 0;  always_ff @(posedge clk) now <= now + 1;
    wire on = now > {LOADING}, rst = !on && now != 12;  // a moment out of reset starts a load
    {chr(10).join(blocks)}
    endmodule"""
    for name, case in CASES.items():
        for key, stream in (dict(enumerate(case.inputs)) | case.files).items():
            (folder / f"{name}_{key}").write_text("".join(f"{word:x}\n" for word in stream.words))
    paths = [*MODULE_FILES, *MODELS, *(SUPPORT / "rtl").iterdir()]
    sources = read_sources(paths) | {"bench.sv": bench}
    compile_bench(sources, folder / "bench", (*QUICK, ONE_FILE))
    runs = []
    for seed in "123":
        command = [folder / "bench", str(CYCLES), seed]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout[-500:]
        runs.append(words := defaultdict(list))
        for line in run.stdout.splitlines():
            name, word = line.split()
            words[name].append(int(word, 16))
    return runs


@pytest.mark.parametrize("name", CASES)
def test_a_module_gives_exactly_its_words(results, name):
    case = CASES[name]
    for words in results:
        for port, stream in enumerate(case.outputs):
            found = words[f"{name}/{port}"]
            assert (found[: len(stream.values)] if case.endless else found) == stream.words
