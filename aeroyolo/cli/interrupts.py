"""Ctrl-C that is never lost, and other requests to stop that end a command as cleanly."""

import os
import signal
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

RETRY_SECONDS = 0.05
REPEAT_SECONDS = 1.0  # `timeout` signals twice, and the second would break off the closing of files
# Ctrl-C, a service manager's stop and a closed terminal.
STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def interruptible() -> Iterator[None]:
    """Holds Ctrl-C back until an import ends, as Brevitas loads for seconds in a bare `except`."""
    deaf_until, process = 0.0, os.getpid()

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal deaf_until
        files = (own.f_code.co_filename for own, _ in traceback.walk_stack(frame))
        if os.getpid() != process and number != signal.SIGINT:  # a forked worker owns no files
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif "<frozen importlib._bootstrap>" in files:
            threading.Timer(RETRY_SECONDS, os.kill, (os.getpid(), number)).start()
        elif time.monotonic() >= deaf_until:
            deaf_until = time.monotonic() + REPEAT_SECONDS
            raise KeyboardInterrupt

    is_main = threading.current_thread() is threading.main_thread()
    with ExitStack() as restore:
        for number in STOPS if is_main else ():
            # Not one that `nohup` ignores, or that a host program handles.
            if signal.getsignal(number) in (signal.default_int_handler, signal.SIG_DFL):
                restore.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
