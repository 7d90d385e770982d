from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from aeroyolo.cli import options
from aeroyolo.cli.shell import run, table

if TYPE_CHECKING:
    from aeroyolo.export.summary import NetworkSummary


def command(
    model: Annotated[
        str, Argument(help="A network's name or .yaml, a checkpoint, a .pt or an .onnx.")
    ],
    classes: Annotated[
        int | None, Option(help="With a name or a .yaml; by default its nc, or 10.")
    ] = None,
    size: options.Size = None,
    json: options.Json = False,
) -> None:
    """Show a model's layers and cost."""
    run("info", json, show, model, classes=classes, size=size)


def show(result: "NetworkSummary") -> Iterator[str]:
    rows = [
        (
            row["name"],
            row["kernel"],
            "x".join(map(str, row["output"])),
            row["parameters"],
            row["macs"],
        )
        for row in result["layers"]
    ]
    yield from table([("convolution", "kernel", "output", "parameters", "MACs"), *rows])
    width, height = result["size"]
    yield (
        f"{result['network']}, {result['precision']}, {len(result['classes'])} classes: "
        f"{result['parameters']:,} parameters, {result['gmacs']:.3f} GMACs at {width}x{height}"
    )
    if result["bands"]:
        yield f"It reads bands {','.join(map(str, result['bands']))}, unless --bands gives others."
