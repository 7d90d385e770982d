import math
import time
from itertools import islice

import cv2
import numpy as np
import pytest

from aeroyolo.data.dataset import Sample
from aeroyolo.data.formats import open_dataset
from aeroyolo.errors import UserError
from aeroyolo.model.networks import build_network
from aeroyolo.runtime.images import encode_jpeg, read_image
from aeroyolo.train import crops
from aeroyolo.train.assign import Assigner
from aeroyolo.train.crops import CropSampler
from aeroyolo.train.loader import load_batches
from aeroyolo.train.mosaics import MosaicSampler
from tests.support.synthetic import sample_of

CARD = build_network("yolov5n", "abc", "224x160")[1]
SAMPLERS = {
    "crops": lambda samples: CropSampler(samples, CARD, seed=0),
    "wide": lambda samples: CropSampler(samples, CARD, seed=0, wide=True),
    "mosaics": lambda samples: MosaicSampler(samples, CARD.size, 4, seed=0),
}


def bright_patch(folder, **labels):
    image = np.zeros((300, 400, 3), np.uint8)
    image[100:160, 60:110] = 255
    (folder / "a.jpg").write_bytes(encode_jpeg(image, 100))
    return sample_of(folder / "a.jpg", (400, 300), **labels)


@pytest.mark.parametrize("kind", SAMPLERS)
def test_boxes_follow_their_objects_through_zoom_flip_and_mosaic(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(crops, "SHARPENING", (0, 0))  # it leaves bright rims
    sampler = SAMPLERS[kind]([bright_patch(tmp_path, boxes=[60, 100, 110, 160], labels=[2])])
    for batch in (sampler.batch(index, 0.0) for index in range(8)):
        unexplained = batch.frames[..., 1] > 165  # brighter than any padding
        assert set(batch.objects[:, 1]) == {2}
        for index, _, x1, y1, x2, y2 in batch.objects.round().astype(int):
            assert (batch.frames[index, y1 + 2 : y2 - 2, x1 + 2 : x2 - 2] > 140).all()
        for index, x1, y1, x2, y2 in np.vstack([np.delete(batch.objects, 1, 1), batch.ignored]):
            unexplained[int(index), int(y1) : int(y2) + 1, int(x1) : int(x2) + 1] = False
        assert not unexplained.any()


@pytest.mark.parametrize("kind", SAMPLERS)
def test_an_ignored_region_stays_ignored(kind, tmp_path):
    labels = {"boxes": [115, 110, 135, 130], "labels": [0], "ignored": [60, 100, 110, 160]}
    batch = SAMPLERS[kind]([bright_patch(tmp_path, **labels)]).batch(0, 0.0)
    bright = batch.frames[..., 1] > 165
    assert bright.any()
    for index, x1, y1, x2, y2 in batch.ignored:
        bright[int(index), int(y1) : int(y2) + 1, int(x1) : int(x2) + 1] = False
    assert not bright.any()


def test_crops_are_on_the_whole_as_sharp_as_their_images(real_data):
    samples = open_dataset(real_data / "visdrone").split("train")[::100]

    def sharpness(images):
        return np.mean([cv2.Laplacian(image, cv2.CV_32F).std() for image in images])

    sampler = CropSampler(samples, CARD.resized(640), seed=0, wide=True)
    crops = np.concatenate([sampler.batch(index, 0.0).frames for index in range(20)])
    assert 0.85 < sharpness(crops) / sharpness(read_image(s.path) for s in samples) < 1.5


def test_rare_classes_are_drawn_more_often_than_they_occur(tmp_path):
    common = bright_patch(tmp_path, boxes=[60, 100, 80, 120], labels=[0])
    rare = bright_patch(tmp_path, boxes=[60, 100, 80, 120], labels=[1])
    sampler = SAMPLERS["crops"]([common] * 100 + [rare])
    labels = np.concatenate([sampler.batch(index, 0.0).objects[:, 1] for index in range(20)])
    assert 0.08 < labels.mean() < 0.2


def test_a_dataset_beyond_the_cache_is_all_used_and_seldom_decoded(scenes, monkeypatch):
    samples, decoded, read = open_dataset(scenes).split("train"), [], Sample.read
    monkeypatch.setattr(Sample, "read", lambda own: decoded.append(own.path) or read(own))
    cap = 3 * 200 * 160 * len(samples) / 3.5
    sampler = CropSampler(samples, CARD, seed=0, cache_gb=cap / 1e9)
    count = 4 * math.ceil(sampler.batches_per_epoch / 4)
    for index in range(count):
        last = sampler.batch(index, 0.0)
        assert sum(x.pixels.nbytes for x in sampler._pools._pictures.values()) <= cap
    assert len(decoded) == len(set(decoded)) > 0.95 * len(samples)
    fresh = CropSampler(samples, CARD, seed=0, cache_gb=cap / 1e9)
    np.testing.assert_equal(vars(fresh.batch(count - 1, 0.0)), vars(last))


def test_workers_give_the_same_batches_and_the_same_errors(tmp_path):
    sample = bright_patch(tmp_path, boxes=[60, 100, 110, 160], labels=[2])
    requests, assigner = [(n, n / 12) for n in range(12)], Assigner(CARD, 2.0, True)
    alone, in_workers = (
        load_batches(SAMPLERS["crops"]([sample]), assigner, requests, n, held=3) for n in (0, 2)
    )
    for _ in range(4):  # so that the ring of frames is used twice over
        held, expected = list(islice(in_workers, 3)), list(islice(alone, 3))
        time.sleep(0.05)
        np.testing.assert_equal(held, expected)
    sample.path.write_text("no longer an image")
    with pytest.raises(UserError, match=r"^\S+a\.jpg is not an image"):
        list(load_batches(SAMPLERS["crops"]([sample]), assigner, requests, 1))
