"""Image files as arrays."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
import simplejpeg
from PIL import ExifTags, Image, JpegImagePlugin

from aeroyolo.errors import UserError
from aeroyolo.ir.card import Size
from aeroyolo.runtime.bands import Bands, BandsLike, Unreadable, band_indices, parse_bands
from aeroyolo.runtime.contrast import to_8_bits
from aeroyolo.runtime.letterbox import fitted_size, resize

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
JPEG_SCAN, JPEG_END = b"\xff\xda", b"\xff\xd9"
END_MARKERS = {"JPEG": JPEG_END, "MPO": JPEG_END, "PNG": b"IEND\xaeB`\x82"}
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")  # the last two are BigTIFF's
JPEG_MOST_SIDE = 65_500
QUARTER_TURN_ORIENTATIONS = {5, 6, 7, 8}
FLIPS = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # OpenCV's, for each orientation once transposed
REDUCTIONS = (1, 2, 4, 8)  # libjpeg's other scales are slower than decoding it all

# Pillow refuses 179 million pixels, and warns from half of that, which aerial scenes often reach.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")  # damaged EXIF; it names no file


class BadImage(UserError, ValueError):
    def __init__(self, path: Path | str, cause: str) -> None:
        super().__init__(path, cause)  # so that it can be pickled, as a loader's workers need
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path} {self.cause}."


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


def as_pixels(image: np.ndarray, bands: Bands | None = None) -> Pixels:
    """RGB uint8 stays as it is. Any other array is read as a file with its samples would be."""
    if not isinstance(image, np.ndarray):
        raise UserError(f"An image must be a NumPy array, not a {type(image).__name__}.")
    is_shaped = image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= max(4, len(image)))
    if not (is_shaped and image.size and image.dtype.kind in "biufc"):
        raise UserError(
            "An image must hold numbers as (height, width) or (height, width, bands), "
            f"not {image.dtype} {image.shape}."
        )
    is_rgb = image.dtype == np.uint8 and image.shape[2:] == (3,)
    return choose_bands(image, None if is_rgb else bands, "The array")


def choose_bands(
    samples: np.ndarray, bands: Bands | None, name: Path | str, is_bgr: bool = False
) -> Pixels:
    """Decoded samples of any type as 8-bit colours. OpenCV's and FFmpeg's order is BGR."""
    samples = np.atleast_3d(samples)
    count = samples.shape[2]
    with _explained(name):
        indices = band_indices(bands, count)
    if indices != list(range(count)):
        if is_bgr and count >= 3:
            indices = [2 - index if index < 3 else index for index in indices]
        samples, is_bgr = samples.take(indices, axis=2), False
    pixels = to_8_bits(samples)
    if pixels.shape[2] == 1:
        pixels, is_bgr = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), False
    return Pixels(pixels, (pixels.shape[1], pixels.shape[0]), is_bgr)


def list_files(folder: Path, suffixes: set[str]) -> list[Path]:
    """The folder's files of these kinds, less hidden ones such as macOS's `._` companions."""
    return sorted(
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith(".")
    )


def read_image(path: Path, bands: BandsLike | None = None) -> np.ndarray:
    """RGB uint8, upright by its EXIF orientation."""
    return read_pixels(path, bands=parse_bands(bands)).rgb()


def check_image(path: Path, bands: Bands | None = None) -> None:
    """Raises what `read_image` would. Only decoding finds damage in the middle of a file."""
    read_pixels(path, (1, 1), bands)


def read_pixels(path: Path, frame: Size | None = None, bands: Bands | None = None) -> Pixels:
    """A JPEG is decoded at a half, a quarter or an eighth where that is still twice `frame`."""
    with _explained(path), path.open("rb") as file:
        if _is_tiff(file):
            return choose_bands(_decode_tiff(file, bands), None, path)
        header, _ = _read_header(file, bands)
        file.seek(0)
        encoded = file.read()  # cv2.imread fails on non-ASCII paths on Windows
        if header.is_plain_jpeg:
            pixels = _decode_jpeg(encoded, header.size, frame or header.size)
            return pixels._replace(array=choose_bands(pixels.array, bands, path).array)
        return choose_bands(_decode_any(encoded, header.orientation, bands), bands, path, True)


@contextmanager
def _explained(path: Path | str) -> Iterator[None]:
    try:
        yield
    except BadImage:
        raise
    except Unreadable as error:
        raise BadImage(path, str(error)) from error
    except Image.DecompressionBombError as error:
        most = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise BadImage(path, f"has too many pixels: the limit is {most:,}") from error
    except Image.UnidentifiedImageError as error:
        raise BadImage(path, "is not an image, or its header is damaged") from error
    except (OSError, ValueError, SyntaxError, MemoryError, cv2.error) as error:
        if isinstance(error, MemoryError) or getattr(error, "code", None) == cv2.Error.StsNoMem:
            raise BadImage(path, "cannot be decoded: there is not enough memory") from error
        reason = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise BadImage(path, f"cannot be read: {reason}") from error


def _is_tiff(file: BinaryIO) -> bool:
    start = file.read(4)
    file.seek(0)
    return start in TIFF_STARTS


def _decode_tiff(file: BinaryIO, bands: Bands | None) -> np.ndarray:
    from aeroyolo.runtime.tiff import open_tiff

    with open_tiff(file, bands) as tiff:
        return _upright(tiff.rgb(), tiff.orientation)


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


def _decode_any(encoded: bytes, orientation: int, bands: Bands | None) -> np.ndarray:
    """Grey or BGR, at the file's own depth, and with alpha only if that is one of the `bands`."""
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
    flags = cv2.IMREAD_UNCHANGED if bands and max(bands) > 3 else flags
    samples = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
    if samples is None:
        raise ValueError("OpenCV cannot decode it.")
    return _upright(samples, orientation)


def _upright(image: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in QUARTER_TURN_ORIENTATIONS:
        image = cv2.transpose(image)
    if orientation in FLIPS:
        image = cv2.flip(image, FLIPS[orientation])
    return image


def read_image_header(path: Path, bands: Bands | None = None) -> Header:
    """Raises what `read_image` would, as far as that can be told without decoding."""
    with _explained(path), path.open("rb") as file:
        if _is_tiff(file):
            from aeroyolo.runtime.tiff import open_tiff

            with open_tiff(file, bands) as tiff:
                return _header(tiff.size, tiff.orientation)
        header, is_whole = _read_header(file, bands)
    if not is_whole:
        check_image(path, bands)
    return header


def _read_header(file: BinaryIO, bands: Bands | None) -> tuple[Header, bool]:
    """Also whether the file is known to be whole, and of a kind that the decoders take."""
    with Image.open(file) as image:
        # PNG's own getexif() decodes every pixel to look behind them.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
        marker = END_MARKERS.get(image.format or "")
        if marker and not _is_plainly_whole(file, marker):
            image.load()  # only decoding can tell
        is_grey = Image.getmodebase(image.mode) == "L"
        band_indices(bands, 1 if is_grey else 4 if image.mode == "RGBA" else 3)
        plain = orientation == 1 and marker == JPEG_END and JpegImagePlugin.get_sampling(image) >= 0
        is_whole = bool(marker) or image.format == "WEBP"  # whose opening reads every chunk
        return _header(image.size, orientation, plain), is_whole


def _header(stored: Size, orientation: int, is_plain_jpeg: bool = False) -> Header:
    is_turned = orientation in QUARTER_TURN_ORIENTATIONS
    return Header((stored[1], stored[0]) if is_turned else stored, orientation, is_plain_jpeg)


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
