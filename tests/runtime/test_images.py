"""Deep, float and many-band images, from files and arrays."""

import pickle
from contextlib import suppress

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from aeroyolo import api
from aeroyolo.runtime.bands import parse_bands
from aeroyolo.runtime.contrast import to_8_bits
from aeroyolo.runtime.images import BadImage, check_image, read_image, read_image_header
from tests.support.painted import Painted, paint, use_painted

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)
ROWS, COLUMNS = np.mgrid[0:255:48j, 0:255:80j]
BANDS = np.dstack([COLUMNS, ROWS, (ROWS + COLUMNS) / 2, 255 - ROWS, 255 - COLUMNS]).astype(np.uint8)
RGB, GREY = BANDS[..., :3], BANDS[..., :1]
GDAL_NODATA = 42113


def error(image, expected):
    return np.abs(image.astype(int) - expected).max()


def tiff(folder, samples, **settings):
    settings = {"photometric": "minisblack", "planarconfig": "contig"} | settings
    tifffile.imwrite(folder / "a.tif", samples, **settings)
    return folder / "a.tif"


@pytest.mark.parametrize("bits", range(8, 17))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_an_image_of_any_depth_loses_only_its_low_bits(bits, name, tmp_path):
    for image in (RGB, GREY):
        cv2.imwrite(str(tmp_path / name), image[..., ::-1].astype(np.uint16) << (bits - 8))
        assert error(read_image(tmp_path / name), image) == 0


def test_full_range_16_bit_images_keep_their_brightness(tmp_path):
    noise = np.random.default_rng(0).integers(0, 65_536, (48, 80, 3), np.uint16)
    for image in (noise, (RGB * 150.0 + 9000).astype(np.uint16), np.full_like(noise, 23_130)):
        cv2.imwrite(str(path := tmp_path / "a.png"), image)
        assert np.array_equal(read_image(path), cv2.imread(str(path))[..., ::-1])


def test_8_bit_images_are_untouched_however_dim(tmp_path):
    nodata = [(GDAL_NODATA, "s", 0, "100")]
    assert (
        error(read_image(tiff(tmp_path, RGB // 16 + 100, extratags=nodata)), RGB // 16 + 100) == 0
    )


@quick
@given(
    st.sampled_from(["uint16", "int16", "uint32", "int32", "float32", "float64"]),
    st.integers(1, 40),
    st.integers(-20_000, 20_000),
)
def test_any_gain_and_offset_leave_half_of_the_contrast_despite_hot_pixels(kind, gain, offset):
    samples = GREY.astype(kind) * gain + (abs(offset) if kind[0] == "u" else offset)
    clean = to_8_bits(samples)
    samples[5::10, 5::10] = 32_000
    samples[10:12, 30:32] = 32_001
    samples[:, 50] = 0
    is_sound = samples == GREY.astype(kind) * gain + samples[0, 0]
    assert np.ptp(clean) >= 127 and (np.diff(clean[0, :, 0].astype(int)) >= 0).all()
    assert error(to_8_bits(samples)[is_sound], clean[is_sound]) <= 4


def test_a_small_warm_object_stands_out_from_a_thermal_frames_noise():
    frame = np.random.default_rng(0).normal(29_000, 5, (512, 640, 1)).astype(np.uint16)
    frame[100:108, 100:108] += 500
    frame[300:320, 300:320] = 65_535
    image = to_8_bits(frame)
    assert image[100:108, 100:108].min() > 240 and image[400:].max() < 30


@pytest.mark.parametrize("scale", [1 / 255, 1, 1e-6, 0.3 / 255])
def test_floats_keep_their_contrast(scale):
    image = to_8_bits(RGB * np.float32(scale))
    assert np.ptp(image) >= 127 and error(image, RGB * (image.max() / 255)) <= 2
    assert scale not in (1, 1 / 255) or np.array_equal(image, RGB)


@pytest.mark.parametrize(
    ("kind", "fill", "is_declared"),
    [
        ("float32", np.nan, False),
        ("float32", np.nan, True),
        ("float32", float(np.finfo("float32").min), True),
        ("float64", float(np.finfo("float64").max), True),
        ("float32", -9999, False),
        ("int16", -32768, False),
        ("uint16", 0, False),
        ("uint16", 65535, True),
        ("uint16", 9999, True),
    ],
)
def test_a_border_without_data_is_black_and_costs_no_contrast(kind, fill, is_declared, tmp_path):
    samples = np.pad(GREY[..., 0].astype(kind) + 30_000, 20, constant_values=fill)
    tags = [(GDAL_NODATA, "s", 0, str(fill))] * is_declared
    image = read_image(tiff(tmp_path, samples, planarconfig=None, extratags=tags))
    assert error(image[20:-20, 20:-20], GREY) <= 4 and not image[:20].any()


def test_an_image_with_no_data_at_all_is_black():
    assert not to_8_bits(np.full((1, 1, 1), np.nan)).any()


@pytest.mark.parametrize(
    "compression", [None, "zstd", "lzw", "deflate", "packbits", "lzma", "lerc"]
)
@pytest.mark.parametrize("kind", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize(
    "layout",
    [
        {"rowsperstrip": 7, "byteorder": "<"},
        {"tile": (32, 32), "bigtiff": True},
        {"tile": (32, 32), "planarconfig": "separate"},
    ],
    ids=["strips", "tiles", "planes"],
)
def test_a_tiff_gives_the_bands_asked_for(compression, kind, layout, tmp_path):
    samples = BANDS.astype(kind)
    samples = samples.transpose(2, 0, 1) if "planarconfig" in layout else samples
    predictor = compression in ("zstd", "lzw")
    path = tiff(tmp_path, samples, compression=compression, predictor=predictor, **layout)
    assert read_image_header(path).size == (80, 48)
    for bands, indices in ((None, [0, 1, 2]), ("5,4,1", [4, 3, 0]), (4, [3, 3, 3])):
        assert np.array_equal(read_image(path, bands), BANDS[..., indices])


@pytest.mark.parametrize("alpha", ["unassalpha", "assocalpha", "unspecified"])
def test_a_fourth_band_never_darkens_the_picture(alpha, tmp_path):
    path = tiff(tmp_path, BANDS[..., :4], photometric="rgb", extrasamples=[alpha])
    Image.fromarray(BANDS[..., :4].copy()).save(png := tmp_path / "a.png")
    for file in (path, png):
        assert np.array_equal(read_image(file), RGB)
        assert np.array_equal(read_image(file, (4, 1, 2)), BANDS[..., [3, 0, 1]])


@pytest.mark.parametrize(
    ("mode", "compression"),
    [(mode, "raw") for mode in ("P", "LA", "CMYK", "YCbCr", "LAB")]
    + [("1", "group4"), ("RGB", "jpeg"), ("YCbCr", "jpeg"), ("L", "jpeg"), ("RGB", "tiff_lzw")],
)
def test_a_tiff_in_any_colours_reads_as_libtiff_wrote_it(mode, compression, tmp_path):
    image = Image.fromarray(RGB.copy()).convert(mode)
    image.save(path := tmp_path / "a.tif", compression=compression)
    assert error(read_image(path), np.asarray(image.convert("RGB"))) <= 8 * (compression == "jpeg")


@pytest.mark.parametrize("is_planar", [False, True])
def test_jpeg_bands_that_are_not_ycbcr_get_no_colour_conversion(is_planar, tmp_path):
    """GDAL writes both: RGB with INTERLEAVE=BAND, and three bands with PHOTOMETRIC=MINISBLACK."""
    if is_planar:
        planes = RGB.transpose(2, 0, 1)
        path = tiff(tmp_path, planes, compression="jpeg", planarconfig="separate")
    else:
        Image.fromarray(RGB.copy()).save(path := tmp_path / "a.tif", compression="jpeg")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["PhotometricInterpretation"].overwrite(2 if is_planar else 1)
    assert error(read_image(path), RGB) <= 8


def test_a_sparse_tiff_is_black_where_it_has_no_tile(tmp_path):
    tiles = iter([GREY[:16, :, 0].astype(np.int16), None, GREY[32:, :, 0].astype(np.int16)])
    layout = {"shape": (48, 80), "dtype": "int16", "tile": (16, 80), "planarconfig": None}
    image = read_image(tiff(tmp_path, tiles, extratags=[(GDAL_NODATA, "s", 0, "999")], **layout))
    assert error(image[32:], GREY[32:]) == 0 and not image[16:32].any()


def test_overviews_are_left_aside_and_white_may_be_zero(tmp_path):
    path = tiff(tmp_path, ~GREY[..., 0], photometric="miniswhite", planarconfig=None, byteorder=">")
    tifffile.imwrite(path, GREY[::2, ::2, 0], append=True, subfiletype=1, byteorder=">")
    assert error(read_image(path), GREY) == 0


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_turned_upright(name, orientation, tmp_path):
    image = Image.fromarray(RGB.copy())
    image.getexif()[274] = orientation
    if name == "a.tif":
        tiff(tmp_path, RGB, extratags=[(274, "H", 1, orientation)])
    else:
        image.save(tmp_path / name, exif=image.getexif(), quality=100)
    upright = ImageOps.exif_transpose(image)
    assert error(read_image(tmp_path / name), np.asarray(upright)) <= 10
    assert read_image_header(tmp_path / name).size == upright.size


def refusals(path, bands=None):
    causes = []
    for read in (read_image_header, check_image, read_image):
        with pytest.raises(BadImage) as refusal:
            read(path, bands)
        causes.append(pickle.loads(pickle.dumps(refusal.value)).cause)
    assert len(set(causes)) == 1
    return causes[0]


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.webp", "a.bmp"])
def test_the_header_refuses_what_decoding_does(name, tmp_path):
    Image.fromarray(RGB.copy()).save(path := tmp_path / name)
    assert "has 3 bands" in refusals(path, (4, 3, 2))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    assert "damaged" in refusals(path)


def test_a_format_that_only_pillow_knows_is_refused_from_its_header(tmp_path):
    Image.fromarray(RGB.copy()).save(path := tmp_path / "a.png", "TGA")
    assert "damaged" in refusals(path)


@pytest.mark.parametrize(
    ("tag", "value", "cause"),
    [
        ("Compression", 32809, "compression THUNDERSCAN"),
        ("PhotometricInterpretation", 32803, "colour space CFA"),
        ("ImageWidth", 2**30, "too many pixels"),
        ("ImageLength", 4800, "damaged"),
    ],
)
def test_a_tiff_is_refused_from_its_tags(tag, value, cause, tmp_path):
    with tifffile.TiffFile(path := tiff(tmp_path, RGB, rowsperstrip=8), mode="r+") as file:
        file.pages.first.tags[tag].overwrite(value)
    assert cause in refusals(path)


@quick
@given(st.integers(4, 300), st.integers(0, 255))
def test_a_tiff_with_a_changed_byte_is_read_or_named(tmp_path_factory, place, value):
    path = tiff(tmp_path_factory.getbasetemp(), BANDS.astype("uint16"), compression="deflate")
    content = bytearray(path.read_bytes())
    content[place] = value
    path.write_bytes(content)
    with suppress(BadImage):
        assert read_image(path).shape == (*read_image_header(path).size[::-1], 3)


def test_bands_are_one_or_three_numbers_from_1():
    given = ("4,3,2", " 4, 3 2", [4, 3, 2], np.array([4, 3, 2]))
    assert {parse_bands(x) for x in given} == {(4, 3, 2)} and parse_bands(2) == (2,)
    for wrong in ("", "0", "1,2", "1,2,3,4", "r,g,b", "1.5", -1, []):
        with pytest.raises(api.UserError, match="such as 4,3,2"):
            parse_bands(wrong)


def test_files_and_arrays_get_the_cards_bands_unless_others_are_given(monkeypatch, tmp_path):
    use_painted(monkeypatch)
    monkeypatch.setattr(Painted, "card", Painted.card.model_copy(update={"bands": (3, 4, 2)}))
    red = paint((128, 96), (10, 10, 40, 40))
    samples = np.dstack([red, red[..., 0]]).astype(np.uint16) * 8
    for source in (samples, tiff(tmp_path, samples)):
        for bands, label in ((None, "green"), ("2,3,4", "blue"), ("1,2,3", "=1+1")):
            (row,) = api.predict("any", source, bands=bands)["detections"]
            assert (row["label"], row["box"]) == (label, [10, 10, 40, 40])
    detector = api.Detector("any")
    assert (detector(samples).labels, detector(red).labels) == ([1], [0])
    assert len(api.Detector("any", bands=1)(red[..., 0] / 255)) == 3
