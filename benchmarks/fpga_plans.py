"""The table of plans in docs/fpga.md.

    python benchmarks/fpga_plans.py [--against-finn]

The option adds FINN's own folding, counted the same way. SetFolding gets the least target at which
it takes no more DSPs than ours. The tuned run tries other limits on SIMD, and folds the
requantisers and upsamplers that it skips. Our solver places its memories.
"""

import argparse
import bisect
import sys
import time
from dataclasses import replace

import numpy as np
from finn.transformation.fpgadataflow.set_folding import SetFolding
from finn.util.logging import log

from aeroyolo import api
from aeroyolo.export.summary import open_network
from aeroyolo.fpga import convert
from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.apply_plan import LANES_ATTRIBUTE
from aeroyolo.fpga.plan.folding import count_dsp
from aeroyolo.fpga.plan.limits import read_limits
from aeroyolo.fpga.plan.planner import Planner
from aeroyolo.fpga.plan.shapes import Folding, network_shapes
from aeroyolo.ir.integer_graph import IMAGE_SCALE, IntegerConv, IntegerGraph

U250 = {"board": "U250", "dsp": 5077}
ROWS = (  # network, size, options, the most cycles a frame
    ("el-yolov5s", "640", {"board": "U250"}, 1_670_000),
    ("el-yolov5s", "640", U250, 1_670_000),
    ("el-yolov5s", "640", U250 | {"fps": 150}, 1_670_000),
    ("el-yolov5s", "640", U250 | {"fps": 150, "on_chip": True}, 1_670_000),
    ("yolov5s", "640", {"board": "U250"}, 1_400_000),
    ("yolov5s", "640", U250, 1_400_000),
    ("lai-yolov5s", "640", U250, 2_500_000),
    ("el-yolov5n", "640", {"board": "ZCU104"}, 2_500_000),
    ("el-yolov5n", "640x384", {"board": "KV260"}, 4_166_666),
    ("el-yolov5n", "640x512", {"board": "KV260"}, 5_555_555),
)
MOST_SECONDS = 30
WIDTHS = (36, 72, 144, 288, 1024)  # limits on the bits of weights for each PE; FINN's is the first
TARGETS = np.geomspace(4e5, 4e7, 240).astype(int).tolist()


class StockDataflow(convert.Dataflow):
    """With FINN's own forms of every layer, which SetFolding can fold."""

    def use_our_modules(self) -> None:
        pass


def any_weights(network: str, size: str) -> IntegerGraph:
    """Folding does not depend on their values."""
    graph, card, _ = open_network(network, None, size)
    convs = {}
    for layer in graph.convolutions:
        weight = np.random.default_rng(0).integers(-127, 128, graph.weight_shape(layer), np.int8)
        scale = np.full(layer.channels, 1e-3, np.float32)
        convs[layer.name] = IntegerConv(weight, scale, 0 * scale)
    return IntegerGraph(card, graph, convs, {layer.name: IMAGE_SCALE for layer in graph})


def set_folding(
    dataflow: convert.Dataflow, target: int, width: int, tuned: bool
) -> dict[str, Folding]:
    folder = SetFolding(target, width, two_pass_relaxation=False)
    folder.apply(dataflow.model)
    foldings = {dataflow.ints.graph.input.name: Folding(3, 3)}
    for stage in dataflow.stages:
        if attribute := {kinds.REQUANT: "PE", kinds.UPSAMPLE: "SIMD"}.get(stage.kind):
            folder.optimize_attribute_val(stage.op, stage.layer.channels if tuned else 1, attribute)
        name = stage.layer.name
        own = foldings.get(name, Folding(0, 0, weight_bits=8))
        if stage.kind == kinds.MVAU:
            own = replace(own, lanes=own.lanes or stage["SIMD"], pe=stage["PE"], simd=stage["SIMD"])
        elif stage.kind == kinds.REQUANT:
            own = replace(own, out_lanes=stage["PE"])
        elif stage.kind in LANES_ATTRIBUTE:
            lanes = stage[LANES_ATTRIBUTE[stage.kind]]
            whole = stage.kind == kinds.WINDOW and bool(stage["parallel_window"])
            own = replace(own, lanes=lanes, out_lanes=lanes, whole_window=whole)
        foldings[name] = own
    return foldings


def finn_row(network: str, size: str, options: dict, dsp: int) -> str:
    ints, limits = any_weights(network, size), read_limits(**options | {"on_chip": True})
    shapes = network_shapes(ints.graph, ints.card.size)
    dataflow = StockDataflow(ints, limits.board)

    def fastest(width: int, tuned: bool) -> tuple[dict[str, Folding], float]:
        def within(target: int) -> bool:
            foldings = set_folding(dataflow, target, width, tuned)
            return sum(count_dsp(shapes[name], x) for name, x in foldings.items()) <= dsp

        target = TARGETS[bisect.bisect_left(TARGETS, True, key=within)]
        foldings = set_folding(dataflow, target, width, tuned)
        # By FINN's own formulas, which leave out most of a window's refill.
        return foldings, limits.clock_mhz * 1e6 / max(
            x.op.get_exp_cycles() for x in dataflow.stages
        )

    _, stock = fastest(WIDTHS[0], tuned=False)
    foldings, fps = max((fastest(width, tuned=True) for width in WIDTHS), key=lambda x: x[1])
    plan = Planner(shapes, limits).place(foldings)
    verdict = f"no: {', '.join(plan.excess)}" if plan.excess else "yes"
    megabytes = plan.cost.memory_bytes / 1e6
    return f"{stock:.0f} | {fps:.0f} | {plan.cost.dsp:,} | {megabytes:.2f} | {verdict}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against-finn", action="store_true")
    against_finn = parser.parse_args().against_finn
    log.disabled, missed = True, False
    print(
        "| Network | Options | Cycles | FPS | Latency | MB | DSPs | LUTs | In DRAM | Bits", end=" "
    )
    print("| Dies | CPU seconds |" + " SetFolding: FPS | tuned | DSPs | MB | Fits |" * against_finn)
    for network, size, options, most_cycles in ROWS:
        started = time.process_time()
        plan = api.plan(network, size=size, **options)
        seconds = time.process_time() - started
        weights = {row["name"]: row["parameters"] for row in api.info(network)["layers"]}
        bits = np.average(
            [plan["weight_bits"][name] for name in weights], weights=[*weights.values()]
        )
        missed |= plan["cycles_per_frame"] > most_cycles or seconds > MOST_SECONDS
        print(
            f"| {network} {size} | {options} | {plan['cycles_per_frame']:,} | {plan['fps']:.0f} "
            f"| {plan['latency_cycles']:,} | {plan['memory_bytes'] / 1e6:.2f} | {plan['dsp']:,} "
            f"| {plan['lut']:,} | {len(plan['dram_skips'])} | {bits:.2f} "
            f"| {len({row['die'] for row in plan['plan']})} | {seconds:.1f} |",
            f"{finn_row(network, size, options, plan['dsp'])} |" if against_finn else "",
            flush=True,
        )
    return missed


if __name__ == "__main__":
    sys.exit(main())
