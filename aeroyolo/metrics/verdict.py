"""Whether a model's scores make it worth shipping, and what to do if not."""

from typing import TYPE_CHECKING, Literal

from typing_extensions import TypedDict

if TYPE_CHECKING:
    from aeroyolo.metrics.agreement import Agreement

LEAST_AP50 = 0.1  # under it, most objects are missed or most boxes are wrong
MOST_LOST = 0.1  # of the AP or the AP50, by a change of form
LEAST_AGREEMENT, LEAST_BOXES = 0.8, 10


class Accuracy(TypedDict):
    ap50: float
    ap: float
    images: int


class Verdict(TypedDict):
    kind: Literal["ok", "unscored", "not_learned", "relu_loss", "int8_loss"]
    summary: str
    advice: str | None  # what to do next; None if it is `ok`


def judge(
    original: Accuracy | None,
    int8: Accuracy | None = None,
    *,
    silu: Accuracy | None = None,
    int8_on_all: Accuracy | None = None,
    is_trained_here: bool,
    least_bits: int = 8,
) -> Verdict:
    """`original` is the float model, and `silu` what it was before its SiLU became ReLU.

    `int8_on_all` is on all images, if the others are on a part. Of several faults the earliest is
    named, as the later ones may follow from it.
    """
    if original is None:
        advice = "Score it on labelled validation images with `aeroyolo eval` before you use it."
        return Verdict(kind="unscored", summary="The accuracy is not known.", advice=advice)
    if silu and (loss := _loss(silu, original)):
        advice = "Allow more --minutes, or leave out --activation to keep SiLU."
        return Verdict(kind="relu_loss", summary=f"Replacing SiLU lost {loss}.", advice=advice)
    if original["ap50"] < LEAST_AP50:
        summary = (
            f"The model has not learned these objects: its AP50 is {original['ap50']:.4f}, "
            f"under {LEAST_AP50:g}."
        )
        advice = "Check the labels with `aeroyolo data`. " + (
            "Then allow more --minutes, start from trained --weights, or choose a smaller network "
            "or --size, which takes more steps in the same time."
            if is_trained_here
            else "Then check that --size and --bands are those that the model was trained with, "
            "or fine-tune it with `aeroyolo train`."
        )
        return Verdict(kind="not_learned", summary=summary, advice=advice)
    if int8 and (loss := _loss(original, int8)):
        advice = _int8_advice(least_bits)
        return Verdict(kind="int8_loss", summary=f"INT8 lost {loss}.", advice=advice)
    name, shipped = ("INT8", int8_on_all or int8) if int8 else ("float", original)
    summary = f"The {name} model scores AP50 {shipped['ap50']:.4f} and AP {shipped['ap']:.4f}."
    return Verdict(kind="ok", summary=summary, advice=None)


def judge_agreement(found: "Agreement", least_bits: int = 8) -> Verdict:
    """Without labels, only what INT8 changed can be known."""
    share, boxes = found["agreement"], found["float_boxes"]
    if share is None or boxes < LEAST_BOXES:
        summary = f"The float model finds {boxes} objects here: too few to check INT8 by."
        advice = "Give more images, which show what it detects, and check --size and --bands."
        return Verdict(kind="unscored", summary=summary, advice=advice)
    summary = f"INT8 agrees with the float model on {share:.1%} of their boxes."
    if share < LEAST_AGREEMENT:
        return Verdict(kind="int8_loss", summary=summary, advice=_int8_advice(least_bits))
    return Verdict(kind="ok", summary=f"{summary} Accuracy itself needs labels.", advice=None)


def _int8_advice(least_bits: int) -> str:
    return "Allow more --minutes for QAT" + (
        f", or more than {least_bits} weight bits: raise --bits, or choose a larger --board "
        "or --budget, or a smaller --size."
        if least_bits < 8
        else ", or run the float model: `aeroyolo export` writes it as ONNX or an FP16 engine."
    )


def _loss(before: Accuracy, after: Accuracy) -> str | None:
    """In words, if it is too great. A model that had not learned has nothing to lose."""
    pairs = ("AP", before["ap"], after["ap"]), ("AP50", before["ap50"], after["ap50"])
    for name, old, new in pairs if before["ap50"] >= LEAST_AP50 else ():
        if new < (1 - MOST_LOST) * old:
            return f"{1 - new / old:.0%} of the model's {name}, from {old:.4f} to {new:.4f}"
    return None
