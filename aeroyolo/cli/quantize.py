from typing import Annotated

from typer import Option

from aeroyolo import defaults
from aeroyolo.cli import options, train
from aeroyolo.cli.shell import run


@options.with_groups(options.FPGA_LIMITS, options.DATA_OPTIONS)
def command(
    model: options.Trained,
    data: options.AnyData,
    out: options.OutFolder,
    minutes: Annotated[
        float | None, Option(help=f"{defaults.QAT_MINUTES:g} by default; 0 only calibrates.")
    ] = None,
    epochs: options.Epochs = None,
    bits: options.Bits = None,
    board: Annotated[
        str | None, Option(help="An FPGA board. QAT then trains the bits that fit it.")
    ] = None,
    activation: Annotated[
        str | None, Option(help="relu distils a SiLU network into a ReLU one first, with labels.")
    ] = None,
    size: options.Size = None,
    score: Annotated[bool, Option(help="Score each stage on validation images.")] = True,
    cache_gb: options.Cache = defaults.CACHE_GB,
    seed: options.Seed = 0,
    json: options.Json = False,
    **shared: object,
) -> None:
    """Calibrate to INT8, then run quantisation-aware training. Needs no labels. Resumable."""
    form = {"bits": bits, "activation": activation, "board": board, "size": size}
    running = {
        "minutes": minutes,
        "epochs": epochs,
        "score": score,
        "cache_gb": cache_gb,
        "seed": seed,
    }
    run("quantize", json, train.show, model, data, out, **form, **shared, **running)
