"""Image files as arrays."""

import os
import warnings
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, JpegImagePlugin

from aeroyolo.errors import UserError
from aeroyolo.ir.card import Size
from aeroyolo.runtime.letterbox import fitted_size, resize

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
JPEG_SCAN, JPEG_END = b"\xff\xda", b"\xff\xd9"
END_MARKERS = {"JPEG": JPEG_END, "MPO": JPEG_END, "PNG": b"IEND\xaeB`\x82"}
JPEG_MOST_SIDE = 65_500
QUARTER_TURN_ORIENTATIONS = {5, 6, 7, 8}
REDUCTIONS = (1, 2, 4, 8)  # libjpeg's other scales are slower than decoding it all

# Pillow refuses 179 million pixels, and warns from half of that, which aerial scenes often reach.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # damaged EXIF; it names no file


class Header(NamedTuple):
    size: Size  # upright, as `read_image` gives it
    orientation: int  # EXIF's
    is_plain_jpeg: bool  # upright, in colour, and subsampled in one of the usual ways


class Pixels(NamedTuple):
    """An image as its decoder left it: converting it whole would cost more than the letterbox."""

    array: np.ndarray
    size: Size  # of the source
    is_bgr: bool
    reduction: int = 1  # source pixels along one of the array's

    @property
    def overhang(self) -> Size:
        """Source pixels past the edge, as a reduced size is rounded up."""
        return -self.size[0] % self.reduction, -self.size[1] % self.reduction

    def rgb(self) -> np.ndarray:
        return cv2.cvtColor(self.array, cv2.COLOR_BGR2RGB) if self.is_bgr else self.array


def as_pixels(image: np.ndarray, is_bgr: bool = False) -> Pixels:
    if not isinstance(image, np.ndarray):
        raise UserError(f"An image must be a NumPy array, not a {type(image).__name__}.")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise UserError(
            f"An image must be RGB uint8 (height, width, 3), not {image.dtype} {image.shape}."
        )
    return Pixels(image, (image.shape[1], image.shape[0]), is_bgr)


def list_files(folder: Path, suffixes: set[str]) -> list[Path]:
    """The folder's files of these kinds, less hidden ones such as macOS's `._` companions."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith(".")
    )


def read_image(path: Path) -> np.ndarray:
    """RGB uint8, upright by its EXIF orientation."""
    return read_pixels(path).rgb()


def read_pixels(path: Path, frame: Size | None = None) -> Pixels:
    """A JPEG is decoded at a half, a quarter or an eighth where that is still twice `frame`."""
    try:
        with path.open("rb") as file:
            header = _read_header(file)
            file.seek(0)
            encoded = file.read()  # cv2.imread fails on non-ASCII paths on Windows
        if header.is_plain_jpeg:
            return _decode_jpeg(encoded, header.size, frame or header.size)
        return _decode_any(encoded)
    except Image.DecompressionBombError as error:
        raise UserError(f"{path} has too many pixels: {error}") from error
    except (OSError, ValueError, SyntaxError, cv2.error) as error:
        if getattr(error, "code", None) == cv2.Error.StsNoMem:
            raise UserError(f"There is not enough memory to decode {path}.") from error
        reason = getattr(error, "strerror", None)
        cause = f"cannot be read: {reason}" if reason else "is not an image, or is damaged"
        raise UserError(f"{path} {cause}.") from error


def _decode_jpeg(encoded: bytes, size: Size, frame: Size) -> Pixels:
    """The same pixels as OpenCV's, which spends a third more on copying them to a new array."""
    content = fitted_size(size, frame)
    # The last halving is left to `resize`, as in training: libjpeg's own would cost some AP.
    spare = max(1, min(size[0] // content[0], size[1] // content[1]) // 2)
    reduction = max(factor for factor in REDUCTIONS if factor <= spare)
    # Asked for one side, the decoder takes the smallest scale that gives it.
    least = {"min_width" if size[0] > size[1] else "min_height": -(-max(size) // reduction)}
    # Not strict: many cameras leave stray bytes, and files cut short are caught with the header.
    rgb = simplejpeg.decode_jpeg(encoded, strict=False, **(least if reduction > 1 else {}))
    return Pixels(rgb, size, False, reduction)


def _decode_any(encoded: bytes) -> Pixels:
    bgr = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR)
    if bgr is None:
        raise ValueError("OpenCV cannot decode it.")
    return as_pixels(bgr, is_bgr=True)


def read_image_header(path: Path) -> Header:
    """Without decoding the pixels. OSError if the file is cut short."""
    with path.open("rb") as file:
        return _read_header(file)


def _read_header(file: BinaryIO) -> Header:
    with Image.open(file) as image:
        # PNG's own getexif() decodes every pixel to look behind them.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        width, height = image.size
        # Pillow turns a TIFF's size itself.
        turned = orientation in QUARTER_TURN_ORIENTATIONS and image.format != "TIFF"
        marker = END_MARKERS.get(image.format or "")
        if marker and not _is_plainly_whole(file, marker):
            image.load()  # only decoding can tell
        plain = orientation == 1 and marker == JPEG_END and JpegImagePlugin.get_sampling(image) >= 0
    return Header((height, width) if turned else (width, height), orientation, plain)


def _is_plainly_whole(file: BinaryIO, marker: bytes) -> bool:
    file.seek(-len(marker), os.SEEK_END)
    if file.read() == marker:
        return True
    file.seek(0)
    content = file.read()  # cameras do append data
    return marker == JPEG_END and content.rfind(JPEG_END) > content.rfind(JPEG_SCAN)


def encode_jpeg(image: np.ndarray, quality: int = 92) -> bytes:
    if max(image.shape) > JPEG_MOST_SIDE:  # a survey's strip
        image = resize(image, fitted_size(as_pixels(image).size, (JPEG_MOST_SIDE, JPEG_MOST_SIDE)))
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
