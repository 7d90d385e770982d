"""The options that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from aeroyolo import defaults

Command = TypeVar("Command", bound=Callable[..., None])
Group = dict[str, tuple[Any, Any]]  # by keyword, the option's type and its default

DATASET = "The dataset's folder, its data.yaml, a COCO .json or a CVAT .xml file."
RUNNABLE = "A checkpoint, a .pt, .onnx or .engine file, an FPGA folder or a starter."

Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Data = Annotated[Path, Option(help=DATASET)]
AnyData = Annotated[Path, Option(help=f"{DATASET} Or a folder of images, or a video.")]
Bands = Annotated[
    str | None,
    Option(help="The bands for red, green and blue, from 1, such as 4,3,2; or one for grey."),
]
MapClasses = Annotated[
    str | None,
    Option(
        help="Merge, rename or drop the dataset's classes: 'van=car,bus=drop', or a .json file."
    ),
]
Rate = Annotated[
    float | None, Option(help="The convolutions' learning rate; the recipe's by default.")
]
Batch = Annotated[int | None, Option(help="Frames in a step; by default what suits the device.")]
Freeze = Annotated[
    int, Option(help="Keep the weights of the first N blocks; 10 is YOLOv5's backbone.")
]
Augment = Annotated[float, Option(help="Strength of augmentation, from 0 to 2.")]
OutFolder = Annotated[Path, Option("--out", "-o", help="The folder for the results.")]
Size = Annotated[str | None, Option(help="The input size: 640, or 640x384 with the width first.")]
Seed = Annotated[int, Option(help="Seeds the first weights and the batches.")]
Board = Annotated[
    str, Option(help="The FPGA board, such as U250, ZCU104 or KV260, or a .toml file.")
]
Budget = Annotated[str, Option(help="The FPGA's on-chip memory budget.")]
Dsp = Annotated[int | None, Option(help="The most DSPs to use; 90% of the board's by default.")]
Fps = Annotated[float | None, Option(help="The FPS wanted; the fastest that fits by default.")]
Clock = Annotated[float, Option(help="The FPGA's clock in MHz.")]
OnChip = Annotated[bool, Option("--on-chip", help="Keep every skip connection out of DRAM.")]
Utilisation = Annotated[
    str | None,
    Option(
        help="How full the FPGA may be, in percent: 80, or lut=70,dsp=90,bram=90 (the default)."
    ),
]
FpgaFolder = Annotated[Path, Argument(help="A folder from `export --to fpga`.")]
Runnable = Annotated[Path, Argument(help=RUNNABLE)]
Weights = Annotated[
    Path | None, Option(help="A trained model whose matching layers are taken over.")
]
Activation = Annotated[str | None, Option(help="relu (the default for a name) or silu.")]
Alpha = Annotated[
    float | None, Option(help="The power in alpha-CIoU; 1 is CIoU. 3 for EL-YOLOv5, else 1.")
]
Trained = Annotated[
    Path, Argument(help="A checkpoint, a YOLOv5 or YOLOv8 .pt, an .onnx file or a starter.")
]
Bits = Annotated[
    str | None,
    Option(help="Weight bits, 4 to 8: a number, pairs such as 'l8_*=4,l9_*=6', or a .json file."),
]
Epochs = Annotated[float | None, Option(help="Instead of --minutes.")]
Cache = Annotated[float, Option(help="The most memory for decoded images, on each rank.")]
Backend = Annotated[
    str | None,
    Option(help="`reference` runs an INT8 model as the FPGA would; `board` insists on the FPGA."),
]
Tiles = Annotated[
    bool, Option("--tiles", help="Also run overlapping tiles, so that small objects stay visible.")
]
Zoom = Annotated[
    float | None, Option(help="Tiles at this scale in place of 1; 0.5 runs a quarter as many.")
]

DATA_OPTIONS: Group = {"bands": (Bands, None), "map_classes": (MapClasses, None)}
TUNING: Group = {
    "lr": (Rate, None),
    "batch": (Batch, None),
    "freeze": (Freeze, 0),
    "augment": (Augment, 1.0),
}
FPGA_LIMITS: Group = {
    "budget": (Budget, defaults.BUDGET),
    "dsp": (Dsp, None),
    "fps": (Fps, None),
    "clock": (Clock, defaults.CLOCK_MHZ),
    "on_chip": (OnChip, False),
    "utilisation": (Utilisation, None),
}


def with_groups(*groups: Group) -> Callable[[Command], Command]:
    """Give a command these options too, before its `--json`. They arrive in its `**keywords`."""

    def add(command: Command) -> Command:
        *own, json, _ = inspect.signature(command).parameters.values()
        added = [
            json.replace(name=name, annotation=kind, default=default)
            for group in groups
            for name, (kind, default) in group.items()
        ]
        vars(command)["__signature__"] = inspect.Signature([*own, *added, json])
        return command

    return add
