"""Each of our RTL modules alone in Verilator, on random data with random stalls on both sides."""

import subprocess
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pytest

from aeroyolo.fpga.rtl.signals import MASTER
from aeroyolo.fpga.rtl.sources import FINN_LIBRARY, SHELL_FILES, read_sources
from aeroyolo.fpga.sim.verilator import BENCH_FOLDER, ONE_FILE, QUICK, compile_bench
from tests.support import SUPPORT

pytestmark = pytest.mark.slow

LOADING, CYCLES = 8000, 40_000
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
    counts = ", ".join(f"16'd{n}" for n in words[::-1])
    hdl = f"ay_concat #({len(words)}, {lanes}, {bits}, {{{counts}}}, {narrow}) unit (.*);"
    return Case(hdl, inputs, [Stream(joined.reshape(-1, lanes), bits)])


def pool(lanes, taps):
    x = Stream(RNG.integers(0, 128, (80 * taps, lanes)), 7)
    largest = x.values.reshape(80, taps, lanes).max(axis=1)
    return Case(f"ay_pool #({lanes}, 7, {taps}) unit (.*);", [x], [Stream(largest, 7)])


def depthwise(lanes, taps, signed, bits):
    x, w = random(80 * taps, lanes, 7 + signed, signed), random(80 * taps, lanes, bits, True)
    sums = (x.values * w.values).reshape(80, taps, lanes).sum(axis=1)
    hdl = f"ay_depthwise #({lanes}, {taps}, {x.bits}, {signed}, {bits}, 21) unit (.*);"
    return Case(hdl, [x, w], [Stream(sums, 21)])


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


def fixed_weights(rows):
    table = random(rows, 3, 5)
    hdl = f'ay_weights #(15, {rows}, 1, "block", "NAME_rom") unit (.load_in(0), .load_out(), .*);'
    return Case(hdl, [], [looped(table)], True, {"rom": table})


def loaded_weights(rows, pack, lanes):
    table = random(rows * pack, lanes, 6)
    hdl, files = loading(host_words(table, pack, -(-table.width * pack // 32)))
    hdl += f'ay_weights #({table.width}, {rows}, {pack}, "ultra") unit (.*);'
    return Case(hdl, [], [looped(table)], True, files)


def weight_pair():
    a, b = random(33 * 4, 2, 8), random(21, 9, 8)
    words = host_words(a, 4, 3, rows=2048) + host_words(b, 1, 3)
    hdl = f"""logic [32:0] words[{len(words)}];  initial $readmemh("NAME_host", words);
    wire [33:0] load_in = now >= 20 && now < {20 + len(words)} ? {{1'b1, words[now - 20]}} : 0;
    ay_weight_pair #(16, 33, 4, 72, 21, 1) unit (.load_out(), .*);"""
    return Case(hdl, [], [looped(a), looped(b)], True, {"host": Stream(np.c_[words], 33)})


def memory(latency):
    wires = "".join(f"logic [{bits - 1}:0] {name};\n" for name, bits in MASTER.items())
    return f"""{wires} wire [63:0] base = BASE;
    assign {{awsize, arsize, awburst, arburst, wstrb, bready}} = {{6'o44, 4'b0101, 17'h1ffff}};
    ay_memory_model memory (.latency({latency}), .stall_percent(40), .busy(), .*);"""


def dram_fifo(bits, words, cells, latency):
    x = random(6 * words, bits // 7, 7)
    hdl = f"{memory(latency)} ay_dram_fifo #({bits}, {words}, {cells}) unit (.refused(), .*);"
    return Case(hdl, [x], [x])


def long_fifo(bits, words, blocks, style):
    x = random(3000 // words * words, bits // 7, 7)
    hdl = f'ay_long_fifo #({bits}, {words}, {72 // bits}, {blocks}, "{style}") unit (.*);'
    return Case(hdl, [x], [x])


def writer_and_reader(word_bytes, words):
    """Through a ring of three slots, as the host would let them."""
    x, cells = random(8 * words, word_bytes, 8), -(-word_bytes * words // 256)
    hdl = f"""{memory(30)} int begun, written, asked, read;  logic starts, stored, asks, received;
    always_ff @(posedge clk) {{begun, written, asked, read}} <= rst ? 0 :
        {{begun + starts, written + stored, asked + asks, read + received}};
    ay_writer #({word_bytes}, {words}, {cells}) writer (
        .slots(3), .allowed(begun < read + {3 * cells}), .stored_last(), .refused(), .*);
    ay_reader #({word_bytes}, {words}, {cells}) reader (
        .slots(3), .allowed(asked < written), .asks_last(), .refused(), .*);"""
    return Case(hdl, [x], [x])


def mvau(simd):
    """FINN's, with a sum in every cycle: as shipped, it loses some when its reader stalls."""
    x, w = random(1500, simd, 8, True), Stream(RNG.integers(-127, 128, (1500, 2 * simd)), 8)
    sums = np.einsum("vs,vps->vp", x.values, w.values.reshape(-1, 2, simd))
    hdl = f"""mvu_vvu_axi #(.IS_MVU(1), .VERSION(2), .MW({simd}), .MH(2), .PE(2), .SIMD({simd}),
        .ACTIVATION_WIDTH(8), .WEIGHT_WIDTH(8), .ACCU_WIDTH(20), .NARROW_WEIGHTS(1),
        .SIGNED_ACTIVATIONS(1)) unit (clk, clk, !rst,
        idat[{x.width}+:{w.width}], ivld[1], irdy[1], idat[0+:{x.width}], ivld[0], irdy[0],
        odat, ovld, ordy);"""
    return Case(hdl, [x, w], [Stream(sums, 20)])


CASES = {
    f"{make.__name__}{index}": make(*arguments)
    for make, variants in {
        fork: [(2,), (5,)],
        add: [(1, 0, 0), (3, 1, 0), (2, 0, 1), (4, 1, 1)],
        concat: [(1, (1, 1), (0, 0)), (2, (3, 1, 2), (0, 1, 0)), (4, (2, 5, 1, 1, 3), (1,) * 5)],
        pool: [(1, 25), (4, 9)],
        depthwise: [(1, 9, 0, 8), (3, 25, 1, 8), (2, 9, 1, 4)],
        upsample: [(1, 1), (1, 4), (3, 5), (4, 1)],
        fixed_weights: [(1,), (2,), (37,)],
        loaded_weights: [(1, 1, 2), (19, 3, 4), (16, 1, 11)],
        weight_pair: [()],
        dram_fifo: [(7, 700, 2, 5), (21, 64, 3, 150), (112, 37, 9, 40), (14, 3, 4, 20)],
        long_fifo: [(7, 64, 1, "block"), (14, 3, 5, "block"), (35, 501, 6, "ultra")],
        writer_and_reader: [(3, 256), (2, 135), (30, 41), (16, 17), (18, 1)],
        mvau: [(1,), (3,), (4,)],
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
            ports = f"{side}dat[{first}+:{x.width}], {side}vld[{port}], {side}rdy[{port}]"
            lines.append(f"{kind} {side}{port} (clk, on, {ports});")
            first += x.width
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
    matrix = ("mvu_pkg", "mvu_vvu_axi", "mvu", "add_multi", "replay_buffer")
    paths = [*(FINN_LIBRARY / "mvu" / f"{name}.sv" for name in matrix), *SHELL_FILES]
    paths += [BENCH_FOLDER / "ay_memory_model.sv", *(SUPPORT / "rtl").iterdir()]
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
