import pytest


@pytest.fixture
def no_second_process(monkeypatch):
    monkeypatch.setattr("aeroyolo.bench.measure.peak_memory", lambda *_: None)
