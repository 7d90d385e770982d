"""Rendering HDL. Only numbers and generated names go in, never a user's text."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2

HDL_FOLDER = Path(__file__).with_name("hdl")


def render(template: Path, **values: Any) -> str:
    return _environment(template.parent).get_template(template.name).render(values)


@cache
def _environment(folder: Path) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
