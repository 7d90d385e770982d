"""Video that is damaged, turned, deep or unevenly timed, and its drawn copy."""

import re
from fractions import Fraction

import av
import numpy as np
import pytest

from aeroyolo import api
from tests.support.painted import frame_times, moving_box, paint, use_painted, write_latin1_clip

NOISE = np.random.default_rng(0).integers(0, 60, (96, 128, 3), np.uint8)
FRAMES = [paint((128, 96), moving_box(n)) | np.roll(NOISE, n, 0) for n in range(50)]


@pytest.fixture(autouse=True)
def painted(monkeypatch):
    use_painted(monkeypatch)


def encode(path, images, stamps=None, codec="libx264", pixels="yuv420p", rotation=0):
    """At 20 FPS, unless `stamps` gives the milliseconds."""
    with av.open(path, "w") as container:
        options = {"g": "10", "preset": "veryfast"} if codec == "libx264" else {}
        stream = container.add_stream(codec, 20, options)
        context = stream.codec_context
        context.height, context.width = images[0].shape[:2]
        context.pix_fmt, context.thread_count = pixels, 1
        if stamps:
            context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "rgb24" if image.ndim == 3 else pixels)
            frame.pts = stamps[number] if stamps else number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "ts", "avi", "flv", "h264"])
def test_a_sound_video_has_every_frame_on_time_and_no_problem(suffix, tmp_path):
    result = api.predict("any", encode(tmp_path / f"a.{suffix}", FRAMES[:12]))
    assert (result["problems"], result["complete"]) == ([], True)
    times = [(row["frame"], row["seconds"]) for row in result["detections"]]
    assert times == [(number, number / 20) for number in range(12)]


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_damage_in_the_middle_costs_only_its_own_frames(suffix, tmp_path):
    content = bytearray((path := encode(tmp_path / f"a.{suffix}", FRAMES)).read_bytes())
    start, length = len(content) // 4, len(content) // 8
    content[start : start + length] = bytes(length)
    path.write_bytes(content)
    result = api.predict("any", path)
    (problem,) = result["problems"]
    assert "is damaged" in problem["cause"] and 25 < result["images"] < 50
    last = result["detections"][-1]
    assert (last["frame"], last["seconds"]) == (49, 2.45)
    assert result["dropped_frames"] == 50 - result["images"]


@pytest.mark.parametrize("suffix", ["avi", "mkv"])
def test_a_video_that_is_cut_short_gives_what_it_has_and_says_so(suffix, tmp_path):
    path = encode(tmp_path / f"a.{suffix}", FRAMES)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    result = api.predict("any", path)
    (problem,) = result["problems"]
    assert 20 < result["images"] < 45 and re.search(
        r"ends after \d+ of 50 frames", problem["cause"]
    )


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    assert len(api.predict("any", write_latin1_clip(tmp_path / "a.mkv"))["detections"]) == 3


def test_time_goes_on_where_recordings_were_joined(tmp_path):
    parts = [
        encode(tmp_path / "part.ts", FRAMES[:10], range(x, x + 500, 50)).read_bytes()
        for x in (0, 0, 10**5)
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    result = api.predict("any", tmp_path / "a.ts")
    assert [row["seconds"] for row in result["detections"]] == [n / 20 for n in range(30)]
    assert not result["problems"]


def test_a_drawn_video_keeps_uneven_timing(tmp_path):
    stamps = [0, 50, 100, 1100, 1150, 3000, 4500]
    result = api.predict("any", encode(tmp_path / "a.mkv", FRAMES[:7], stamps), out=tmp_path)
    assert not result["problems"] and not result["dropped_frames"]
    drawn = tmp_path / "a.mkv.boxes.mp4"
    assert frame_times(drawn) == [x / 1000 for x in stamps]
    with av.open(drawn) as container:
        assert container.duration / av.time_base == pytest.approx(4.55, abs=0.01)


@pytest.mark.parametrize(
    ("size", "drawn"),
    [((8192, 32), (8192, 32)), ((127, 95), (128, 96)), ((20_480, 40), (16_384, 32))],
)
def test_a_video_of_any_size_is_drawn_in_its_own_colours(size, drawn, tmp_path):
    images = [np.full((size[1], size[0], 3), (30, 120, 60), np.uint8)] * 2
    api.predict(
        "any", encode(tmp_path / "a.mkv", images, codec="ffv1", pixels="bgr0"), out=tmp_path
    )
    with av.open(tmp_path / "a.mkv.boxes.mp4") as container:
        _, second = (frame.to_ndarray(format="rgb24") for frame in container.decode())
    assert second.shape[1::-1] == drawn and np.abs(second - np.array([30, 120, 60])).max() <= 4


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_video_is_turned_upright(turns, tmp_path):
    image = paint((128, 96), (0, 0, 32, 32))
    (result,) = api.Detector("any").predict(
        encode(tmp_path / "a.mp4", [image], rotation=90 * turns)
    )
    assert np.abs(result.image - np.rot90(image, turns).astype(int)).mean() < 3


@pytest.mark.parametrize(
    ("matrix", "levels"), [("ITU709", "MPEG"), ("ITU709", "JPEG"), ("ITU601", "JPEG")]
)
def test_a_videos_own_colour_matrix_and_range_are_used(matrix, levels, tmp_path):
    image = np.full((96, 128, 3), (30, 200, 60), np.uint8)
    frame = av.VideoFrame.from_ndarray(image)
    frame = frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=levels)
    with av.open(tmp_path / "a.mkv", "w") as container:
        stream = container.add_stream("libx264", 20, width=128, height=96)
        context = stream.codec_context
        context.colorspace, context.color_range = frame.colorspace, frame.color_range
        container.mux(stream.encode(frame) + stream.encode())
    (result,) = api.Detector("any").predict(tmp_path / "a.mkv")
    assert np.abs(result.image - image.astype(int)).max() <= 4


def test_a_thermal_video_keeps_its_contrast(tmp_path):
    ramp = np.tile(np.arange(128, dtype=np.uint16), (96, 1))
    path = encode(tmp_path / "a.mkv", [ramp + 30_000], codec="ffv1", pixels="gray16le")
    (result,) = api.Detector("any").predict(path)
    assert np.abs(result.image[..., 0] - 2.0 * ramp).max() <= 2


def test_bands_apply_to_video_as_to_its_frames_saved_as_images(tmp_path):
    result = api.predict("any", encode(tmp_path / "a.mp4", FRAMES[:1]), bands="3,2,1")
    assert [row["label"] for row in result["detections"]] == ["blue"]
