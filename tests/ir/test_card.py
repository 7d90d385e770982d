import json

import numpy as np
import onnx
import pytest

from aeroyolo.errors import NewerFormat, UserError
from aeroyolo.export.load import load_integer_graph
from aeroyolo.ir.card import FORMAT_VERSION, parse_card
from aeroyolo.model.networks import build_network
from tests.support import STORED

CARD = build_network("yolov5p", ["car"], 64)[1]


@pytest.mark.parametrize(("bands", "version"), [(None, 1), ((4, 2, 1), 2), ((5,), 2)])
def test_a_card_survives_in_the_oldest_version_that_holds_it(bands, version):
    card = CARD.model_copy(update={"bands": bands})
    stored = json.loads(card.model_dump_json())
    assert (stored["format_version"], "bands" in stored) == (version, bands is not None)
    assert parse_card(card.model_dump_json(), "file") == card


def test_a_card_without_bands_is_written_as_it_always_was():
    text = onnx.load(STORED / "int8.onnx").metadata_props[0].value
    fields = json.loads(parse_card(text, "file").model_dump_json())
    assert list(fields.items()) == list(({**json.loads(text), "held_out": []}).items())


def test_a_newer_card_is_refused():
    with pytest.raises(NewerFormat, match=rf"version {FORMAT_VERSION + 1}.*Upgrade"):
        parse_card(json.dumps({"format_version": FORMAT_VERSION + 1}), "file")


@pytest.mark.parametrize("bands", [[], [0, 1, 2], [1, 2, 3, 4], "123"])
def test_a_damaged_card_is_refused(bands):
    for text in ("[", json.dumps(CARD.model_dump() | {"bands": bands})):
        with pytest.raises(UserError, match="damaged"):
            parse_card(text, "file")


def test_a_stored_file_of_version_2_is_read_whole():
    new, old = (load_integer_graph(STORED / name) for name in ("bands.onnx", "int8.onnx"))
    assert new.card == old.card.model_copy(update={"bands": (3, 2, 1)})
    assert (new.graph, new.scales) == (old.graph, old.scales)
    for name, conv in old.convs.items():
        np.testing.assert_equal(vars(new.convs[name]), vars(conv))
