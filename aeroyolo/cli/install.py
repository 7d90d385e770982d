from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from aeroyolo.cli import options
from aeroyolo.cli.shell import run
from aeroyolo.extras import EXTRAS

if TYPE_CHECKING:
    from aeroyolo.installer import InstallResult


def command(
    names: Annotated[list[str], Argument(help=f"Any of: {', '.join(EXTRAS)}.")],
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the commands.")] = False,
    json: options.Json = False,
) -> None:
    """Add what a job or a target needs to this environment, and leave its torch alone."""
    run("install", json, show, *names, dry_run=dry_run)


def show(result: "InstallResult") -> list[str]:
    names = ", ".join(result["installed"])
    return [f"Installed: {names}"] if names else result["commands"]
