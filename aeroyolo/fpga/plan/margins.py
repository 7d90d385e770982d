"""How full a plan may make the chip. A fuller one is hard to place, and to route at its clock."""

from typing import Literal, NamedTuple

from aeroyolo.errors import UserError

UtilisationLike = str | float


class Utilisation(NamedTuple):
    """In percent of the board's. The LUTs include the shell's."""

    lut: float = 70
    dsp: float = 90
    bram: float = 90
    uram: float = 100

    def of(self, resource: Literal["lut", "dsp", "bram", "uram"], count: int) -> int:
        return min(count, max(1, int(count * getattr(self, resource) / 100)))

    def __str__(self) -> str:
        return ",".join(f"{name}={percent:g}" for name, percent in self._asdict().items())


def read_utilisation(given: UtilisationLike | None) -> Utilisation:
    """One percentage for all, such as `80`, or some by name: `"lut=80,bram=100"`."""
    shares = Utilisation()
    for item in [] if given is None else str(given).split(","):
        name, _, number = (x.strip().lower() for x in item.rpartition("="))
        try:
            percent = float(number.removesuffix("%"))
        except ValueError:
            percent = 0
        if not 1 < percent <= 100 or (name and name not in Utilisation._fields):
            raise UserError(
                f"The utilisation '{str(given)[:60]}' should be a percentage above 1 and up to "
                f"100, such as 80, or some of these by name: {Utilisation()}."
            )
        shares = shares._replace(**dict.fromkeys([name] if name else Utilisation._fields, percent))
    return shares
