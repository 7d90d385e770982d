"""The planner, on cases with known answers and on the networks that it must fit. No FINN."""

import re
from dataclasses import replace

import numpy as np
import pytest

from aeroyolo import api
from aeroyolo.errors import UserError
from aeroyolo.fpga.boards import find_board
from aeroyolo.fpga.plan.cost import Cost, total
from aeroyolo.fpga.plan.fitting import fit, likely_losses
from aeroyolo.fpga.plan.limits import DoesNotFit, parse_budget, read_limits
from aeroyolo.fpga.plan.memory import Memory
from aeroyolo.fpga.plan.planner import Planner
from aeroyolo.fpga.plan.schedule import latency_cycles, waits
from aeroyolo.fpga.plan.shapes import Folding, network_shapes
from aeroyolo.fpga.plan.solver import Choices
from aeroyolo.ir.graph import Graph
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.networks import build_network
from aeroyolo.model.scope import Scope
from tests.support import STORED
from tests.support.synthetic import plan_for, random_integer_graph


def shapes_of(name, size):
    graph, card = build_network(name, list("abcdefghij"), size)
    return network_shapes(graph, card.size)


@pytest.mark.parametrize(
    ("text", "count"), [("10MB", 10**7), (" 4.1 mb", 4_100_000), ("800kB", 800_000), (123, 123)]
)
def test_budgets(text, count):
    assert parse_budget(text) == count


@pytest.mark.parametrize("text", ["", "MB", "-1MB", "0", "10 apples", "nan", "1e9"])
def test_nonsense_budgets(text):
    with pytest.raises(UserError, match="budget"):
        parse_budget(text)


@pytest.mark.parametrize(
    "options", [{"dsp": 0}, {"dsp": 1249}, {"fps": 0}, {"fps": float("nan")}, {"clock": 0}]
)
def test_nonsense_limits(options):
    with pytest.raises(UserError, match="not"):
        read_limits("KV260", **options)


@pytest.mark.parametrize(
    ("role", "bits", "words", "style", "count"),
    [
        ("weights", 16, 65, "distributed", 16 * 2 * 8),
        ("constants", 60, 1, "distributed", 0),
        ("window", 14, 128, "distributed", 2 * 2 * 8 * 8),
        ("weights", 36, 512, "block", 2304),
        ("weights", 37, 512, "block", 2 * 2304),
        ("weights", 8, 2049, "block", 2 * 2304),
        ("weights", 80, 200, "ultra", 2 * 36864),
        ("weights", 16, 16384, "ultra", 36864),  # four to a row
        ("weights", 16, 8192, "shared", 36864 // 2),
        ("input", 36, 2500, "block", 5 * 2304),  # 2048 + 512
        ("input", 36, 3100, "block", 7 * 2304),
        ("input", 36, 33, "distributed", 3 * 8 * 8),
        ("table", 8, 512, "distributed", 8 * 8 * 8),
    ],
)
def test_whole_blocks_are_counted(role, bits, words, style, count):
    assert Memory("", role, bits, words, style=style).bytes == count


@pytest.mark.parametrize(
    ("role", "bits", "words", "least", "cautious"),
    [("row", 14, 2100, 3, 4), ("window", 14, 2100, 3, 3), ("weights", 36, 1100, 3, 4)],
)
def test_brams_are_also_counted_as_finn_expects_of_vivado(role, bits, words, least, cautious):
    memory = Memory("", role, bits, words, style="block")
    assert (memory.blocks["block"], memory.cautious_bram18) == (least, cautious)


@pytest.mark.parametrize(
    ("utilisation", "limits"),
    [
        (None, (77_984, 1123, 259, 64)),
        (50, (54_560, 624, 144, 32)),
        ("LUT = 80%, bram=100", (89_696, 1123, 288, 64)),
    ],
)
def test_margins_leave_room_on_the_chip_and_for_the_shell(utilisation, limits):
    chosen = read_limits("KV260", utilisation=utilisation)
    most = chosen.at(1)
    assert (most.lut, most.dsp, most.cautious_bram18, most.uram) == limits
    assert read_limits(**chosen.options()) == chosen


@pytest.mark.parametrize("text", ["", "0.8", "101", "nan", "luts=70", "lut=", "80,,"])
def test_nonsense_margins(text):
    with pytest.raises(UserError, match="should be a percentage"):
        read_limits(utilisation=text)


@pytest.mark.parametrize("seed", range(5))
def test_the_solver_finds_what_trying_everything_finds(seed):
    table = np.random.default_rng(seed).integers(1, 30, (5, 4, 3))
    groups = [[Cost(dsp=d, lut=n, memory_bytes=m) for d, n, m in group] for group in table.tolist()]
    sums = np.array([table[range(5), list(pick)].sum(axis=0) for pick in np.ndindex(*[4] * 5)])
    allowed = sums[(sums[:, 0] <= 75) & (sums[:, 1] <= 75)]
    chosen = Choices(np.array(groups, float)).best(
        Cost(10**6, dsp=75, lut=75), [Cost(memory_bytes=1)]
    )
    assert table[range(5), chosen, 2].sum() == allowed[:, 2].min()


@pytest.mark.parametrize(("dilations", "lag"), [([1], 1), ([1, 1, 1], 3), ([7], 7), ([9, 9], 18)])
def test_a_skip_holds_the_rows_that_the_other_path_lags(dilations, lag):
    scope = Scope()
    skip = deep = scope.conv("first", scope.image(), 8)
    for index, dilation in enumerate(dilations):
        deep = scope.conv(f"conv{index}", deep, 8, 3, dilation=dilation)
    scope.head(scope.emit("add", "add", [skip, deep]), 8)
    shapes = network_shapes(Graph(tuple(scope.layers)), (256, 256))
    foldings = dict.fromkeys(shapes, Folding(1, 1, 1, 1)) | {"image": Folding(3, 3)}
    foldings |= {name: Folding(8, 1, 1, 8) for name in shapes if name.startswith("conv")}
    waiting, prompt = waits(shapes, foldings)["add"]
    assert lag < waiting.pixels / 256 < 1.02 * lag + 0.2
    assert prompt.pixels / 256 < 0.3
    assert 256 + dilations[0] / 3 < latency_cycles(shapes, foldings) / (256 * 72) < 257 + lag


@pytest.mark.parametrize(
    ("name", "size", "options", "cycles"),
    [
        ("el-yolov5s", 640, {"dsp": 5077, "fps": 150}, 1_670_000),
        ("yolov5s", 640, {"dsp": 5077, "fps": 179}, 1_400_000),
        ("lai-yolov5s", 640, {"dsp": 5077, "fps": 100}, 2_500_000),
        ("el-yolov5n", 640, {"board": "ZCU104", "fps": 100}, 2_500_000),
        ("el-yolov5n", "640x384", {"board": "KV260", "fps": 60}, 4_166_667),
        ("el-yolov5n", 640, {"board": "ZCU102", "fps": 30}, 8_333_334),
    ],
)
@pytest.mark.slow
def test_a_name_is_planned_within_every_limit(name, size, options, cycles):
    result = api.plan(name, size=size, **options)
    board = find_board(result["board"])
    assert result["cycles_per_frame"] <= cycles
    assert set(result["weight_bits"].values()) == {8}
    assert result["memory_bytes"] <= 10**7
    assert result["dsp"] <= options.get("dsp", 0.9 * board.dsp)
    assert result["bram18"] <= result["cautious_bram18"] <= 0.9 * board.bram18
    assert result["uram"] <= board.uram
    assert result["lut"] + board.shell.luts <= 0.7 * board.lut
    assert result["lut_rom_bytes"] <= 300_000

    network, by_kind = api.info(name, size=size), result["memory_by_kind"]
    assert 0.45 < network["gmacs"] * 1e9 / (2 * result["dsp"] * result["cycles_per_frame"]) < 1
    assert by_kind["weights"] > 0.99 * network["parameters"]
    blocks = result["bram18"] * 2304 + result["uram"] * 36864 + result["lut_ram_bytes"]
    by_layer = sum(row["memory_bytes"] for row in result["plan"])
    assert result["memory_bytes"] == blocks == by_layer == sum(by_kind.values())


@pytest.mark.slow
def test_a_card_keeps_to_one_die_if_it_can_and_else_to_each_ones_margins():
    shapes, (die, *_) = shapes_of("yolov5s", 640), find_board("U250").shell.dies
    assert set(fit(shapes, read_limits("U250", fps=100)).dies.values()) == {0}
    plan = fit(shapes, read_limits("U250", fps=300))
    assert len(set(plan.dies.values())) > 1
    for number in set(plan.dies.values()):
        cost = total(plan.layer_cost(name) for name in shapes if plan.die(name) == number)
        assert cost.dsp <= 0.9 * die.dsp and cost.lut <= 0.7 * die.lut
        assert cost.cautious_bram18 <= 0.9 * die.bram18 and cost.uram == int(cost.uram) <= die.uram


@pytest.mark.slow
def test_on_chip_comes_before_dram_and_dram_before_fewer_bits():
    shapes = shapes_of("el-yolov5p", 640)

    def planned(**options):
        return fit(shapes, read_limits(fps=100, **options), lambda: likely_losses(shapes))

    roomy = planned()
    assert not roomy.cost.dram_skips and set(roomy.weight_bits.values()) == {8}
    tight = int(roomy.cost.memory_bytes) - 200_000
    spilled, lowered = planned(budget=tight), planned(budget=tight, on_chip=True)
    assert spilled.cost.dram_skips == 1 and set(spilled.weight_bits.values()) == {8}
    assert not lowered.cost.dram_skips and min(lowered.weight_bits.values()) < 8
    assert lowered.weight_bits["l0_conv"] == lowered.weight_bits["head4"] == 8
    assert max(spilled.cost.memory_bytes, lowered.cost.memory_bytes) <= tight


def test_bits_are_taken_where_they_lose_least():
    shapes = shapes_of("yolov5n", 64)
    losses = {name: {8: 0.0, 4: 1.0} for name in likely_losses(shapes)}
    losses["l21_conv"][4] = 0.1
    limits = read_limits(fps=5000, budget=1)
    budget = int(Planner(shapes, limits).nearest(50_000).cost.memory_bytes) - 30_000
    bits = fit(shapes, replace(limits, budget_bytes=budget), lambda: losses).weight_bits
    assert {name for name, count in bits.items() if count < 8} == {"l21_conv"}


@pytest.mark.slow
def test_without_a_wanted_speed_nothing_faster_fits():
    shapes, limits = shapes_of("yolov5p", 320), read_limits("KV260", dsp=200)
    fastest = fit(shapes, limits)
    with pytest.raises(UserError, match=r"DSPs, which is \d+ over 200(.|\n)*--fps"):
        fit(shapes, replace(limits, fps=1.03 * fastest.fps))


@pytest.mark.parametrize(
    ("size", "limits", "cause", "advice"),
    [
        (640, {"fps": 100, "budget": "950kB", "on_chip": True}, "over 950,000", "out --on-chip"),
        (128, {"board": "ZCU104", "dsp": 20}, "DSPs, which is", "--dsp"),
        (64, {"fps": 10**5}, "Some layer cannot be so fast", "--fps"),
        (320, {"fps": 500, "dsp": 150, "budget": "300kB"}, "bytes of memory, which is", "--budget"),
    ],
)
@pytest.mark.slow
def test_a_refusal_says_what_is_over_and_each_way_out_fits(size, limits, cause, advice):
    ints = random_integer_graph("yolov5p", size)
    with pytest.raises(DoesNotFit, match=cause) as error:
        plan_for(ints, **{"board": "U250"} | limits)
    ways = str(error.value).split("These do fit:\n")[1]
    assert advice in ways
    kinds = {"board": str, "budget": str, "dsp": int, "fps": float}
    for way in ways.splitlines():
        changes = {
            key: kinds[key](x) for key, x in re.findall(r"--(\w+) ([\w.]+)", way) if x != "and"
        }
        changes |= {"on_chip": False} if "--on-chip" in way else {}
        if changes:
            assert not plan_for(ints, **{"board": "U250"} | limits | changes).excess


@pytest.mark.slow
def test_what_fits_when_faster_is_not_refused_when_slower():
    shapes, limits = shapes_of("yolov5p", 640), read_limits(budget="1.02MB", on_chip=True)
    fastest = fit(shapes, limits)
    for share in (1, 0.5, 0.02):
        assert (
            fit(shapes, replace(limits, fps=share * fastest.fps - 0.01)).fps
            > share * fastest.fps - 0.01
        )


def test_exporting_a_name_writes_its_plan_and_the_report(tmp_path):
    result = api.export("yolov5p", "fpga", tmp_path, board="kv260", size=320, fps=200)
    assert [path.name for path in tmp_path.iterdir()] == ["plan.html"]
    page = (tmp_path / "plan.html").read_text()
    assert f"{result['cycles_per_frame']:,}" in page and page.count('src="data:image/svg') == 2
    speeds, dsps = zip(*((x["fps"], x["dsp"]) for x in result["trade_offs"]), strict=True)
    assert speeds[0] > 2 * speeds[-1] and dsps[0] > dsps[-1]


def test_a_silu_model_is_planned_as_it_is_with_its_tables(tmp_path):
    relu = STORED / "float.safetensors"
    source = load_checkpoint(relu)
    layers = [
        replace(x, activation="silu") if x.has_weights and x.activation == "relu" else x
        for x in source.graph
    ]
    silu = replace(source, graph=Graph(tuple(layers))).save(tmp_path / "silu.safetensors")
    limits = {"board": "KV260", "fps": 1000, "out": tmp_path}  # the first page is replaced
    with_tables, without = (api.plan(model, **limits) for model in (silu, relu))
    tabled = [
        x["layer"] for x in with_tables["plan"] for y in x["memories"] if y["role"] == "table"
    ]
    assert tabled == [x.name for x in layers if x.activation == "silu"] != []
    assert with_tables["lut"] > without["lut"] + 32 * len(tabled)
