from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from aeroyolo.cli import options
from aeroyolo.cli.shell import run, table

if TYPE_CHECKING:
    from aeroyolo.pipeline.quantising import Sensitivities


@options.with_groups(options.DATA_OPTIONS)
def command(
    model: options.Trained,
    data: options.AnyData,
    out: Annotated[Path | None, Option("--out", "-o", help="A folder for the JSON.")] = None,
    seed: options.Seed = 0,
    json: options.Json = False,
    **shared: object,
) -> None:
    """Measure what each layer costs at 4 to 8 weight bits."""
    run("sensitivity", json, show, model, data, out=out, seed=seed, **shared)


def show(result: "Sensitivities") -> Iterator[str]:
    layers = result["layers"]
    rows = [
        (x["name"], x["weights"], *map("{:.1e}".format, x["distance"].values())) for x in layers
    ]
    yield from table([("layer", "weights", *(f"{n} bits" for n in layers[0]["distance"])), *rows])
    yield "Measured: the distance from the float network when that layer alone is rounded."
