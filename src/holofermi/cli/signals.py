"""Stop a command cleanly on Ctrl-C, on a scheduler's SIGTERM, or when its terminal closes."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SIGNALS = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
# Seconds after which an interrupt that Python had to ignore is raised again.
_RETRY_DELAY = 0.01


@contextmanager
def handle_stop_signals() -> Iterator[list[int]]:
    """Raise KeyboardInterrupt for each of these signals, so that unfinished output is removed.

    The yielded list holds the signals received. Test that list, and not the type of the exception:
    compiled libraries convert a KeyboardInterrupt into other exceptions.
    """
    received: list[int] = []
    report_unraisable = sys.unraisablehook

    def raise_interrupt(number: int, frame: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    def handle_unraisable(unraisable: Any) -> None:
        # Python drops an exception raised in a destructor, or in JAX's garbage-collector hook.
        if received and unraisable.exc_type is KeyboardInterrupt:
            threading.Timer(_RETRY_DELAY, _thread.interrupt_main, received[-1:]).start()
        else:
            report_unraisable(unraisable)

    # A signal that the caller ignores, as nohup does, stays ignored.
    handled_signals = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    previous_handlers = {
        number: signal.signal(number, raise_interrupt) for number in handled_signals
    }
    sys.unraisablehook = handle_unraisable
    try:
        yield received
    finally:
        sys.unraisablehook = report_unraisable
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)
