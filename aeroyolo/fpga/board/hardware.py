"""What real boards have in common: they may be absent, they fail, and time passes by itself."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aeroyolo.errors import UserError
from aeroyolo.fpga.driver import Device

POLL_SECONDS = 1e-4


class NoBoard(UserError):
    """This machine does not have the board, or the library that reaches it."""


class Hardware(Device):
    def __init__(self, patience_seconds: float) -> None:
        self.patience_seconds = patience_seconds

    def wait_until(self, condition: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + self.patience_seconds
        while True:
            # The clock is read first, so a process that was suspended still gets a last look.
            is_late = time.monotonic() > deadline
            if condition():
                return
            if is_late:
                raise UserError(
                    f"The accelerator hangs: waited {self.patience_seconds:.0f} s for {what}. "
                    "Reset the board, and check the design with `aeroyolo simulate`."
                )
            time.sleep(POLL_SECONDS)


@contextmanager
def explained(action: str) -> Iterator[None]:
    """PYNQ and XRT report a refusal as a RuntimeError or an OSError."""
    try:
        yield
    except (RuntimeError, OSError) as error:
        raise UserError(f"Could not {action}: {error}") from error
