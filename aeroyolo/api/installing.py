"""`install`."""

from typing import TYPE_CHECKING

from aeroyolo.errors import unknown
from aeroyolo.extras import EXTRAS

if TYPE_CHECKING:
    from aeroyolo.installer import InstallResult


def install(*names: str, dry_run: bool = False) -> "InstallResult":
    """Install rows of `doctor` into this environment. A torch that is there stays as it is."""
    from aeroyolo.installer import install_extras

    for name in names:
        if name not in EXTRAS:
            raise unknown("extra", name, EXTRAS)
    return install_extras([EXTRAS[name] for name in names], dry_run)
