from collections.abc import Iterator
from typing import TYPE_CHECKING

from aeroyolo.cli import options
from aeroyolo.cli.shell import run

if TYPE_CHECKING:
    from aeroyolo.runtime.backends import Readiness


def command(json: options.Json = False) -> None:
    """Show what is installed, what each target lacks, and the fix."""
    run("doctor", json, show)


def show(result: "dict[str, Readiness]") -> Iterator[str]:
    for row in result.values():
        fix = f"lacks {', '.join(row['missing'])}. Run: {row['install']}"
        ready = f"ready, with {row['found']}" if "found" in row else "ready"
        yield f"{row['purpose']}: {ready if row['ready'] else row.get('problem', fix)}"
