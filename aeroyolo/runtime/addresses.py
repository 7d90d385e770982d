"""Cameras and the addresses of streams, and names for them that hold no password."""

import os
import re
from pathlib import Path

from aeroyolo.errors import UserError
from aeroyolo.files import PathLike

# A Path keeps only one of the two slashes.
URL = re.compile(r"([a-z][a-z0-9+]+)://?(.*)", re.IGNORECASE | re.DOTALL)
CAMERA = re.compile(r"(?:/dev/video)?([0-9]{1,3})")
SCHEMES = ("http", "https", "rtmp", "rtmps", "rtp", "rtsp", "rtsps", "srt", "tcp", "udp")
SECRET_SHAPES = re.compile(
    r":.*(@|%40)"  # user:password@host
    r"|[?&;].*=|(pass|pwd)\w*="  # among the parameters
    rf"|^\W*({'|'.join(SCHEMES)}|\w\w+(?=:/))\b.+:",  # anything in what was meant for an address
    re.IGNORECASE | re.DOTALL,
)
HOST_AND_PORT = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]*)(:[0-9]{1,5})?", re.IGNORECASE)

Address = int | str  # a camera's number, or a URL


def as_address(source: object) -> Address | None:
    """None for anything else, and for a file or a folder that has such a name."""
    if isinstance(source, int):
        return source
    if not isinstance(source, str | Path) or _is_stored(source):
        return None
    if url := URL.fullmatch(str(source).strip()):
        address = f"{url[1].lower()}://{url[2]}"
        if url[1].lower() not in SCHEMES:
            raise UserError(f"{public_name(address)} is not one of {', '.join(SCHEMES)}.")
        return address
    if may_hold_password(source):
        raise UserError(
            "The source is not a file or a folder, nor an address such as "
            "rtsp://USER:PASSWORD@HOST/PATH. It is not shown here, as it may hold a password."
        )
    camera = CAMERA.fullmatch(str(source))
    return int(camera[1]) if camera else None


def _is_stored(source: PathLike) -> bool:
    """Path's own tests raise an error that shows a name which is too long for a file."""
    return os.path.lexists(source) and (Path(source).is_file() or Path(source).is_dir())


def refuse_address(model: PathLike) -> None:
    """As when the arguments are swapped: the message for a missing file would show the password."""
    if may_hold_password(model):
        raise UserError(
            "An address was given as the model. The model comes first, then the source."
        )


def may_hold_password(name: PathLike) -> bool:
    return bool(SECRET_SHAPES.search(str(name))) and not os.path.lexists(name)


def public_name(address: Address) -> str:
    """Without the user, the password and the parameters, where cameras also take passwords."""
    if isinstance(address, int):
        return f"camera {address}"
    scheme, _, rest = address.partition("://")
    secret, _, place = rest.rpartition("@")
    place = re.sub(r"([?#;]|/[^/?#;]*([=:]|%40)).*", "", place, flags=re.DOTALL)
    # The @ may be part of a password, and without one a password looks like a bad port.
    if re.search("[/?#]", secret) or not HOST_AND_PORT.fullmatch(place.partition("/")[0]):
        return f"{scheme}://..."
    return f"{scheme}://{place}"
