"""The pages' templates, which escape all that they are given."""

import jinja2


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("aeroyolo.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        score=lambda value: "n/a" if value is None else f"{value:.4f}",
        count="{:,}".format,
        megabytes=lambda count: f"{count / 1e6:.2f} MB",
        tenths="{:.1f}".format,
    )
    return environment
