"""Programs from conda-forge, in a folder of their own, without root or any conda.

python -m aeroyolo.conda_forge FOLDER PACKAGE...

It runs as a process of its own, as `aeroyolo install` has only just added py-rattler.
"""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler
from rattler.exceptions import GatewayError, InstallerError, SolverError


async def install(folder: Path, packages: Sequence[str]) -> None:
    """The folder ends with these packages and what they need, and with no other."""
    system = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=system)
    await rattler.install(records, folder, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]).absolute(), sys.argv[2:]))
    except (GatewayError, InstallerError, SolverError) as error:
        sys.exit(f"Could not install from conda-forge: {error}")
