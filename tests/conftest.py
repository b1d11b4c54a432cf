import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

# The test processes share one compilation cache, separate from the user's.
_CACHE_DIRECTORY = Path(__file__).parents[1] / ".pytest_cache" / "jax"
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(_CACHE_DIRECTORY))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture
def double():
    """Enable JAX's 64-bit mode, as a user of `Solver` does."""
    import jax

    with jax.enable_x64(True):
        yield


@pytest.fixture
def holofermi(monkeypatch, capsys, tmp_path):
    """Run a command line, or a list of arguments, in this process and in an empty directory."""
    from holofermi.cli import main

    monkeypatch.chdir(tmp_path)

    def run_command(command_line):
        arguments = command_line.split() if isinstance(command_line, str) else command_line
        monkeypatch.setattr(sys, "argv", ["holofermi", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(status=exit_info.value.code, out=out, err=err)

    return run_command
