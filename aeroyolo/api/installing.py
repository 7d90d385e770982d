"""Adding what a job or a target lacks. It alone uses the network, for PyPI and conda-forge."""

import shlex
import subprocess
from importlib import invalidate_caches
from typing import Any

from aeroyolo.errors import UserError, unknown
from aeroyolo.extras import EXTRAS
from aeroyolo.progress import say

STANDARD_ERROR = 2  # standard output is for the result


def install(*names: str, dry_run: bool = False) -> dict[str, Any]:
    """Install rows of `doctor` into this environment. A torch that is there stays as it is."""
    from aeroyolo.installer import commands_for

    for name in names:
        if name not in EXTRAS:
            raise unknown("extra", name, EXTRAS)
    extras = [EXTRAS[name] for name in names]
    commands = commands_for(extras)
    if not dry_run:
        for command in commands:
            _run(command)
        invalidate_caches()
        for extra in extras:
            if extra.missing:
                lacking = ", ".join(extra.missing)
                raise UserError(f"{extra.purpose} still lacks {lacking}: no build for this system.")
    return {"commands": [shlex.join(c) for c in commands], "installed": [] if dry_run else [*names]}


def _run(command: list[str]) -> None:
    say(shlex.join(command))
    if subprocess.run(command, stdout=STANDARD_ERROR).returncode:
        raise UserError("The install failed, for the reason above. It is safe to run it again.")
