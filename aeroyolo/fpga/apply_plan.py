"""Carrying a plan out on FINN's graph: parallelism, memories, width converters and FIFOs."""

from aeroyolo.fpga import stage as kinds
from aeroyolo.fpga.convert import Dataflow
from aeroyolo.fpga.plan.memory import Memory, dram_cells
from aeroyolo.fpga.plan.plan import Plan
from aeroyolo.fpga.plan.shapes import chain_length
from aeroyolo.fpga.stage import Stage

LANES_ATTRIBUTE = dict.fromkeys((kinds.PAD, kinds.WINDOW, kinds.CONCAT, kinds.UPSAMPLE), "SIMD")
LANES_ATTRIBUTE |= dict.fromkeys((kinds.ADD, kinds.POOL, kinds.VVAU), "PE")


def apply_plan(dataflow: Dataflow, plan: Plan) -> list[tuple[Stage, Memory]]:
    """Returns each FIFO with what was planned for it."""
    wanted: dict[tuple[str, int], Memory] = {}  # by the reader's output, as names will change
    opened: set[str] = set()
    for stage in dataflow.stages:
        _fold(stage, plan)
        layer, fifos = stage.layer.name, []
        if stage.kind != kinds.FORK and layer not in opened:
            opened.add(layer)
            fifos = [plan.memory(layer, "input", port) for port in range(len(stage.inputs))]
        elif stage.kind == kinds.MVAU:
            fifos = [plan.memory(layer, "vectors")]
        if fifos:
            stage.set(inFIFODepths=[memory.depth for memory in fifos])
            wanted |= {(stage.outputs[0], port): memory for port, memory in enumerate(fifos)}
    dataflow.insert_width_converters()
    placed = []
    for place, fifo in dataflow.insert_fifos().items():
        memory = wanted[place]
        if memory.style == "dram":
            fifo = dataflow.replace_fifo(fifo, kinds.DRAM_FIFO, cells=dram_cells(memory))
        else:
            if memory.long:
                fifo = dataflow.replace_fifo(fifo, kinds.LONG_FIFO, pack=memory.pack)
            fifo.set(ram_style=memory.style, rows=memory.rows, first_bank=memory.banks[0])
        placed.append((fifo, memory))
    for stage in dataflow.stages if plan.dies else ():
        # The master's clients lie beside it, and their streams cross instead.
        stage.set(slr=0 if stage.kind == kinds.DRAM_FIFO else plan.die(stage.layer.name))
    return placed


def _fold(stage: Stage, plan: Plan) -> None:
    layer = stage.layer.name
    folding = plan.foldings[layer]
    if stage.kind == kinds.MVAU:
        stage.set(PE=folding.pe, SIMD=folding.simd, chain=chain_length(plan.shapes[layer], folding))
        if folding.pe < stage.layer.channels:
            stage.set(replay_style=plan.memory(layer, "replay").style)
    elif stage.kind in (kinds.REQUANT, kinds.TABLE, kinds.FORK):
        stage.set(PE=folding.out_lanes)
    else:
        stage.set(**{LANES_ATTRIBUTE[stage.kind]: folding.lanes})
    if stage.kind == kinds.WINDOW:
        memory = plan.memory(layer, "lines" if folding.whole_window else "window")
        stage.set(parallel_window=int(folding.whole_window), ram_style=memory.style)
        stage.set(depth=memory.words, first_bank=memory.banks[0])
    elif stage.kind == kinds.UPSAMPLE:
        stage.set(ram_style=plan.memory(layer, "row").style)
    elif stage.kind in (kinds.MVAU, kinds.VVAU):
        kind = plan.memory(layer, "weights").style.replace("shared", "ultra")
        stage.set(ram_style=kind, runtime_writeable_weights=int(kind == "ultra"))
        stage.set(queue_depth=plan.memory(layer, "sums").words)
