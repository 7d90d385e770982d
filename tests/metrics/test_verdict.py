import pytest

from aeroyolo.metrics.verdict import judge


def scores(ap50, ap):
    return {"ap50": ap50, "ap": ap, "images": 100}


GOOD = scores(0.5, 0.3)


@pytest.mark.parametrize(
    ("original", "int8", "silu", "kind", "words"),
    [
        (GOOD, None, None, "ok", "float model scores AP50 0.5000"),
        (GOOD, scores(0.46, 0.271), None, "ok", "INT8 model scores AP50 0.4600"),
        (GOOD, scores(0.5, 0.264), None, "int8_loss", "12% of the model's AP, from 0.3000"),
        (GOOD, scores(0.4, 0.3), None, "int8_loss", "20% of the model's AP50"),
        (scores(0.022, 0.006), scores(0.022, 0.006), None, "not_learned", "0.0220"),
        (scores(0.022, 0.006), scores(0, 0), scores(0.05, 0.02), "not_learned", "0.0220"),
        (scores(0, 0), scores(0, 0), None, "not_learned", "0.0000"),
        (scores(0.05, 0.03), scores(0.05, 0.03), GOOD, "relu_loss", "90% of the model's AP"),
        (GOOD, GOOD, scores(0.52, 0.31), "ok", "0.5000"),
        (None, None, None, "unscored", "not known"),
    ],
)
def test_the_earliest_fault_is_named_with_what_to_do(original, int8, silu, kind, words):
    verdict = judge(original, int8, silu=silu, is_trained_here=True)
    assert verdict["kind"] == kind and words in verdict["summary"]
    assert (verdict["advice"] is None) == (kind == "ok")


def test_the_advice_suits_the_cause():
    poor = scores(0.02, 0.01)
    assert "--minutes" in judge(poor, is_trained_here=True)["advice"]
    assert "fine-tune" in judge(poor, is_trained_here=False)["advice"]
    assert "--bits" in judge(GOOD, poor, is_trained_here=True, least_bits=4)["advice"]
    assert "--bits" not in judge(GOOD, poor, is_trained_here=True)["advice"]
