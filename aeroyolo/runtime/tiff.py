"""TIFF files, with samples of any type in any number of bands."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
import tifffile
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG

from aeroyolo.runtime.bands import Bands, Unreadable, band_indices
from aeroyolo.runtime.contrast import to_8_bits

PILLOW_MODES: dict[int, str] = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
}
PLAIN_COLOURS = {PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB}
JPEGS = {COMPRESSION.JPEG, COMPRESSION.OJPEG}

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its remarks name no file


@contextmanager
def open_tiff(file: BinaryIO, bands: Bands | None) -> Iterator["Tiff"]:
    """The first image, as overviews and masks follow it. ValueError if the file is damaged."""
    try:
        with tifffile.TiffFile(file, name="image.tif") as tiff:
            yield Tiff(tiff.pages.first, bands)
    except (MemoryError, Unreadable, Image.DecompressionBombError):
        raise
    except Exception as error:  # each codec has its own class, and damaged tags give any
        raise ValueError(error) from error


class Tiff:
    """Refuses from the tags whatever they show that `rgb` could not read."""

    def __init__(self, page: tifffile.TiffPage, bands: Bands | None) -> None:
        self._page = page
        self.size = int(page.imagewidth), int(page.imagelength)
        if self.size[0] * self.size[1] > 2 * (Image.MAX_IMAGE_PIXELS or math.inf):
            raise Image.DecompressionBombError  # one limit for every format
        self.orientation = int(page.tags.valueof("Orientation", 1))
        # The JPEG codec gives RGB itself.
        is_rgb = page.compression in JPEGS and page.photometric == PHOTOMETRIC.YCBCR
        self._colours = PHOTOMETRIC.RGB if is_rgb else page.photometric
        self._is_plain = self._colours in PLAIN_COLOURS
        self._bands = band_indices(bands, page.samplesperpixel if self._is_plain else 3)
        self._require_known_coding()
        if page.compression in JPEGS and self._is_plain and not is_rgb:
            # tifffile tells the codec the image's colours, which are not those of each JPEG in it.
            has_three = page.samplesperpixel == 3 and page.planarconfig == PLANARCONFIG.CONTIG
            page.photometric = PHOTOMETRIC.RGB if has_three else PHOTOMETRIC.MINISBLACK
            page.extrasamples = ()
        ends = np.add(page.dataoffsets, page.databytecounts)
        is_whole = len(ends) >= np.prod(page.chunked) and ends.max() <= page.parent.filehandle.size
        if not (is_whole and all(self.size)):
            raise ValueError("It is cut short.")

    def rgb(self) -> np.ndarray:
        """uint8 (height, width, 3), or (height, width, 1) if it is grey. Not yet upright."""
        page = self._page
        if self._colours == PHOTOMETRIC.PALETTE:
            return self._palette()[:, self._bands][self._samples([0])[..., 0].astype(np.uint16)]
        if not self._is_plain:
            mode = PILLOW_MODES[self._colours]
            samples = self._samples(list(range(Image.getmodebands(mode))))
            image = Image.frombytes(mode, self.size, to_8_bits(samples).tobytes())
            return np.asarray(image.convert("RGB"))[..., self._bands]
        samples = self._samples(self._bands)
        if page.bitspersample in range(8):
            samples = samples.astype(np.uint8) * np.uint8(255 // (2**page.bitspersample - 1))
        pixels = to_8_bits(samples, self._nodata())
        return ~pixels if self._colours == PHOTOMETRIC.MINISWHITE else pixels

    def _require_known_coding(self) -> None:
        page = self._page
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            coding = f"the compression {getattr(page.compression, 'name', page.compression)}"
        elif not (self._is_plain or self._colours in (PHOTOMETRIC.PALETTE, *PILLOW_MODES)):
            coding = f"the colour space {getattr(self._colours, 'name', self._colours)}"
        elif page.is_subsampled and page.compression not in JPEGS:
            coding = "subsampled colours outside JPEG"
        elif self._colours == PHOTOMETRIC.PALETTE and page.colormap is None:
            coding = "a palette that is missing"
        elif page.dtype is None or page.imagedepth != 1:
            coding = "samples of an unknown kind"
        else:
            return
        raise Unreadable(f"is a TIFF with {coding}, which cannot be read")

    def _nodata(self) -> float | None:
        text = self._page.tags.valueof("GDAL_NODATA")
        return float(text.replace(",", ".")) if text else None

    def _palette(self) -> np.ndarray:
        colours = np.asarray(self._page.colormap).T
        return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)

    def _samples(self, bands: list[int]) -> np.ndarray:
        """Strip by strip or tile by tile, so that the bands that are not wanted take no memory."""
        page, (width, height) = self._page, self.size
        samples = np.zeros((height, width, len(bands)), page.dtype)
        for segment, (plane, _, top, left, _), shape in page.segments(maxworkers=1):
            place = samples[top : top + shape[1], left : left + shape[2]]
            if segment is None:  # a sparse file leaves out what holds no data
                place[:] = page.nodata
                continue
            segment = segment[0, : place.shape[0], : place.shape[1]]
            for index, band in enumerate(bands):
                if page.planarconfig == PLANARCONFIG.CONTIG:
                    place[..., index] = segment[..., band]
                elif band == plane:
                    place[..., index] = segment[..., 0]
        return samples
