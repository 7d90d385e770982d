"""The pages' templates, which escape all that they are given."""

import jinja2

from aeroyolo.report.canvas import COLOURS

SCORE_DIGITS = 4


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("aeroyolo.report", "html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        score=lambda value: "n/a" if value is None else f"{value:.{SCORE_DIGITS}f}",
        signed=_signed,
        count="{:,}".format,
        megabytes=lambda count: f"{count / 1e6:,.2f} MB",
        tenths="{:,.1f}".format,
        hundredths="{:,.2f}".format,
        percent="{:.1%}".format,
        kind_name=kind_name,
    )
    environment.globals.update(change=change, colours=COLOURS)
    return environment


def kind_name(kind: str) -> str:
    """Of a kind of memory in a plan."""
    return kind.replace("_", " ").replace("fifos", "FIFOs")


def change(before: float | None, after: float | None) -> float | None:
    """Between the scores as they are shown, so that a reader's subtraction agrees."""
    if before is None or after is None:
        return None
    return round(round(after, SCORE_DIGITS) - round(before, SCORE_DIGITS), SCORE_DIGITS)


def _signed(value: float | None) -> str:
    if not value:
        return "n/a" if value is None else "0"
    return f"{value:+.{SCORE_DIGITS}f}".replace("-", "\N{MINUS SIGN}")
