"""Which of an image's bands become red, green and blue."""

import re
from collections.abc import Sequence

from aeroyolo.errors import UserError

Bands = tuple[int, ...]  # three for red, green and blue, or one for grey; from 1, as GDAL counts
BandsLike = str | int | Sequence[int]
FIRST_THREE = (1, 2, 3)


def parse_bands(bands: BandsLike | None) -> Bands | None:
    """From `"4,3,2"`, `(4, 3, 2)` or `4`."""
    if bands is None:
        return None
    text = str(bands) if isinstance(bands, str | int) else ",".join(map(str, bands))
    numbers = re.split(r"[,\s]+", text.strip())
    if len(numbers) not in (1, 3) or not all(re.fullmatch("[1-9][0-9]{0,4}", x) for x in numbers):
        raise UserError(
            f"The bands '{text}' should be three numbers for red, green and blue, such as 4,3,2, "
            "or one for grey. The first band is 1."
        )
    return tuple(map(int, numbers))


class Unreadable(ValueError):
    """Why a sound image cannot be read, in words that follow its name."""


def band_indices(bands: Bands | None, count: int) -> list[int]:
    """From 0, in an image of `count` bands. By default the first three, or the first as grey."""
    if bands is None or bands == FIRST_THREE:
        return [0, 1, 2] if count >= 3 else [0]
    if max(bands) > count:
        raise Unreadable(
            f"has {count} band{'s' * (count > 1)}, and --bands or the model asks for band "
            f"{max(bands)}; --bands 1,2,3 reads an ordinary image"
        )
    return [band - 1 for band in bands]
