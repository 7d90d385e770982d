"""The command line: one thin file for each command, over the function in `aeroyolo.api`."""

import io
import sys
from typing import Any

import typer
from typer.core import TyperGroup

from aeroyolo.cli import (
    bench,
    data,
    demo,
    deploy,
    doctor,
    evaluate,
    export,
    info,
    install,
    plan,
    predict,
    quantize,
    sensitivity,
    simulate,
    synthesise,
    train,
)

COMMANDS = {
    "deploy": deploy,
    "demo": demo,
    "data": data,
    "info": info,
    "train": train,
    "quantize": quantize,
    "sensitivity": sensitivity,
    "plan": plan,
    "export": export,
    "simulate": simulate,
    "synthesise": synthesise,
    "predict": predict,
    "eval": evaluate,
    "bench": bench,
    "doctor": doctor,
    "install": install,
}


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        arguments = list(ctx.args)
        try:
            return super().invoke(ctx)
        except Exception as error:
            from aeroyolo.runtime.addresses import may_hold_password

            # A usage error quotes the arguments. Typer does not export its class.
            if hasattr(error, "message") and any(map(may_hold_password, arguments)):
                error.message = (
                    "Check the arguments, which are not shown as one may hold a password."
                )
            raise


app = typer.Typer(
    cls=_Commands,
    help="Take a small-object detector from a dataset to ONNX, TensorRT and an FPGA design.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for name, module in COMMANDS.items():
    app.command(name)(module.command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class name may be beyond its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="aeroyolo")
