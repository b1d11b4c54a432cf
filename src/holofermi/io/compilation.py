"""JAX's persistent cache for the commands, whose compilation can take longer than their work."""

import glob
import os
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import jax
import platformdirs

_CACHE_WARNING = re.compile(r"Error \w+ persistent compilation cache entry for '(?P<program>.*?)':")


def get_cache_directory() -> Path:
    """Return `JAX_COMPILATION_CACHE_DIR` if it is set, and otherwise the user's cache directory."""
    return Path(
        os.environ.get("JAX_COMPILATION_CACHE_DIR") or platformdirs.user_cache_dir("holofermi")
    )


def use_compile_cache() -> None:
    """Enable the cache. For commands and workers only: it changes global JAX and warning state."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(get_cache_directory()))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    if getattr(warnings.showwarning, "func", None) is not _delete_corrupt_entries:
        warnings.filterwarnings("always", _CACHE_WARNING.pattern)
        warnings.showwarning = partial(_delete_corrupt_entries, warnings.showwarning)


def _delete_corrupt_entries(
    show_warning: Callable[..., None], message: Warning | str, *args: Any
) -> None:
    """Handle JAX's warning about a cache entry by deleting that program's entries.

    JAX writes entries non-atomically and never replaces one. An entry that a full disk or a signal
    truncated would therefore cause a warning and a compilation in every later run.
    """
    if not (match := _CACHE_WARNING.match(str(message))):
        show_warning(message, *args)
        return
    with suppress(OSError):  # the cache only saves time, so it may be read-only
        for entry in get_cache_directory().glob(f"{glob.escape(match['program'])}-*"):
            entry.unlink(missing_ok=True)
