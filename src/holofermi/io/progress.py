"""Progress messages for long computations."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Minimum seconds between lines if stderr is not a terminal, so that a short run prints nothing.
_LOG_INTERVAL = 5.0


@contextmanager
def show_progress(progress: Callable[[str], None] | bool) -> Iterator[Callable[[str], None]]:
    """Yield a progress callback: `progress` itself, or one that writes to stderr if it is true."""
    if callable(progress):
        yield progress
    elif progress and sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status("starting") as status:
            yield lambda line: status.update(Text(line))
    else:
        start_time = last_log_time = time.monotonic()

        def log_progress(line: str) -> None:
            nonlocal last_log_time
            if progress and time.monotonic() - last_log_time > _LOG_INTERVAL:
                last_log_time = time.monotonic()
                print(f"[{last_log_time - start_time:.0f} s] {line}", file=sys.stderr, flush=True)

        yield log_progress
