import numpy as np
import pytest

from aeroyolo import api
from aeroyolo.data.formats import open_dataset
from aeroyolo.model.load import load_checkpoint
from aeroyolo.model.network import new_network
from aeroyolo.model.networks import build_network
from aeroyolo.train import cuda_graphs, dormancy
from aeroyolo.train.budget import Budget
from aeroyolo.train.crops import CropSampler


@pytest.mark.parametrize("name", ["el-yolov5p", "lai-yolov5p", "yolov5p"])
@pytest.mark.parametrize("wakes", [False, True])
def test_dormant_layers_learn_only_once_they_wake(name, wakes, scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(dormancy, "SHARE", 0.1 if wakes else 1.0)
    result = api.train(name, scenes, tmp_path, epochs=0.4, size=128, batch=2)
    trained = load_checkpoint(result["checkpoint"])
    untrained = new_network(trained.graph, trained.card).convs
    for layer in (layer for layer in trained.graph if layer.is_hidden_conv):
        first = untrained[layer.name].weight.detach().numpy()
        is_same = np.allclose(trained.tensors[f"{layer.name}.weight"], first, atol=1e-6)
        assert is_same == (not wakes and layer.output_stride in (0, 32)), layer.name


def test_only_a_short_run_on_a_cpu_leaves_the_deep_layers_out(scenes, monkeypatch):
    card = build_network("el-yolov5n", "ab", 320)[1]
    sampler = CropSampler(open_dataset(scenes).split("train"), card, 0)
    amounts = [{"minutes": 10}, {"epochs": 1}, {"epochs": 10}, {"minutes": 30}, {"epochs": 50}]
    shares = [dormancy.dormant_share(sampler, Budget(**amount)) for amount in amounts]
    assert shares == [0.7, 0.7, 0.5, 0, 0]
    monkeypatch.setattr(cuda_graphs, "can_capture", lambda device: True)
    assert not dormancy.dormant_share(sampler, Budget(minutes=10))
