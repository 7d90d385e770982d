"""What every command does around its function: JSON or text out, and errors as one message."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout
from importlib import import_module
from typing import Any, TypeVar

from aeroyolo.cli.interrupts import interruptible
from aeroyolo.errors import UserError
from aeroyolo.launch import rank

Result = TypeVar("Result")
INTERRUPTED = 130
NO_MEMORY = re.compile("allocate memory|out of memory|Insufficient memory|bad_alloc")


def run(
    function: str,
    as_json: bool,
    show: Callable[[Result], Iterable[str]],
    /,
    *args: Any,
    **kwargs: Any,
) -> Result:
    """Call a function of `aeroyolo.api`, imported only now so that `--help` stays quick."""
    try:
        # Whatever a library prints must not spoil the JSON.
        with interruptible(), redirect_stdout(sys.stderr):
            result: Result = getattr(import_module("aeroyolo.api"), function)(*args, **kwargs)
    except Exception as error:  # each library has its own class for a lack of memory
        if (message := _message(error)) is None:
            raise
        sys.exit(f"Error: {message}")
    except KeyboardInterrupt:
        print("Interrupted. Finished steps and saved training are kept.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    if rank() == 0:
        print(json.dumps(result) if as_json else "\n".join(show(result)))
    return result


def _message(error: Exception) -> str | None:
    """None for a fault of ours, which keeps its traceback."""
    if isinstance(error, BrokenPipeError):  # as after `| head`, which typer ends quietly
        return None
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, MemoryError) or NO_MEMORY.search(str(error)):
        return "There is not enough memory for this. Try a smaller --size, network or input."
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return None


def table(rows: Iterable[Sequence[Any]]) -> list[str]:
    """Aligned columns: the first to the left, the others to the right."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in cells
    ]


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    return "n/a" if value is None else f"{value:,}" if isinstance(value, int) else str(value)
