"""Rendering HDL. Only numbers and generated names go in, never a user's text."""

from functools import cache
from pathlib import Path

import jinja2

from aeroyolo.fpga import constants

HDL_FOLDER = Path(__file__).with_name("hdl")


def module_file(module: str) -> Path:
    """One of our modules is a template if it shares sizes with the planner."""
    template = HDL_FOLDER / f"{module}.sv.jinja"
    return template if template.exists() else template.with_suffix("")


def render(template: Path, **values: object) -> str:
    """It also sees all of `fpga.constants`, and `log2` for their widths."""
    return _environment(template.parent).get_template(template.name).render(values)


@cache
def _environment(folder: Path) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(folder),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    sizes = {name: value for name, value in vars(constants).items() if name.isupper()}
    environment.globals.update(sizes, log2=_log2)
    return environment


def _log2(size: int) -> int:
    if size.bit_count() != 1:
        raise ValueError(f"The RTL needs a power of two, not {size}.")
    return size.bit_length() - 1
