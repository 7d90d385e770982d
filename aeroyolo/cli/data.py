from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from aeroyolo import defaults
from aeroyolo.cli import options
from aeroyolo.cli.shell import run, table

if TYPE_CHECKING:
    from aeroyolo.api.checking import DataResult
    from aeroyolo.metrics.description import ProblemGroup, ProblemRow


@options.with_groups(options.FPGA_LIMITS, options.DATA_OPTIONS)
def command(
    folder: Annotated[Path, Argument(help=options.DATASET)],
    split: Annotated[str | None, Option(help="One split; all by default.")] = None,
    decode: Annotated[
        bool, Option(help="Decode every image, or read only the headers, which is quicker.")
    ] = True,
    minutes: Annotated[float, Option(help="The time to choose settings for.")] = defaults.MINUTES,
    board: Annotated[str | None, Option(help="An FPGA board that they must fit.")] = None,
    json: options.Json = False,
    **shared: object,
) -> None:
    """Check and describe a dataset, and choose settings. Exits with 1 if training would stop."""
    training = {"minutes": minutes, "board": board}
    result = run("data", json, show, folder, split=split, decode=decode, **training, **shared)
    if any(problem["effect"] == "error" for problem in result["problems"]):
        raise Exit(1)


def show(result: "DataResult") -> Iterator[str]:
    from aeroyolo.pipeline.choices import describe_choice

    splits = [(name, *counts.values()) for name, counts in result["splits"].items()]
    heading = (result["format"], "images", "boxes", "ignored regions", "clipped", "dropped")
    yield from table([heading, *splits])
    yield ""
    yield from table([("class", "boxes"), *result["boxes_per_class"].items()])
    yield ""
    yield from table([("size", "boxes"), *result["boxes_per_size"].items()])
    if sides := result["object_pixels"]:
        yield "Objects' sizes in pixels: " + ", ".join(f"{k} {x:.1f}" for k, x in sides.items())
    for group in result["problem_groups"]:
        yield from _lines(group)
    if result["choices"]:
        yield "\nUnless told otherwise, `train` and `deploy` choose:"
        yield from map(describe_choice, result["choices"])


def _lines(group: "ProblemGroup") -> list[str]:
    """A line for each of a few problems, and one line for many."""
    examples = group["examples"]
    kind = "Error" if examples[0]["effect"] == "error" else "Note"
    lines = [f"{kind}: {_place(problem)}: {problem['cause']}" for problem in examples]
    if group["count"] == len(examples):
        return lines
    others = "; ".join(_example(problem, examples[0]) for problem in examples[1:])
    return [f"{lines[0]}. {group['count']:,} like this, such as {others}"]


def _example(problem: "ProblemRow", first: "ProblemRow") -> str:
    """In a JSON file, only the cause tells one place from another."""
    return problem["cause"] if _place(problem) == _place(first) else _place(problem)


def _place(problem: "ProblemRow") -> str:
    return problem["file"] + (f", line {problem['line']}" if problem["line"] else "")
