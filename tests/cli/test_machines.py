"""Legacy encodings, full disks, signals and forks."""

import gc
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import typer

import holofermi as hf
from holofermi.cli import app, main
from holofermi.io.console import make_printable

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, forks and resource limits")


def run_python(script, directory, **environment):
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, cwd=directory, env=os.environ | environment, capture_output=True, text=True
    )


def list_subcommands(command, arguments=()):
    yield arguments
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_subcommands(subcommand, (*arguments, name))


def test_every_help_page_prints_in_cp1252(monkeypatch):
    output = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", output)
    root_command = typer.main.get_command(app)
    monkeypatch.setattr(typer.main, "get_command", lambda app: root_command)
    for arguments in list_subcommands(root_command):
        monkeypatch.setattr(sys, "argv", ["holofermi", *arguments, "--help"])
        with pytest.raises(SystemExit, match="0"):
            main()
    output.seek(0)
    assert "T/mu" in output.read()
    assert make_printable("α ± Σ″ in 1/Å") == "alpha ± Sigma'' in 1/Å"


@posix
def test_full_disk_prints_one_error_and_leaves_no_cache_entry(tmp_path):
    script = """
import resource, jax
from holofermi.cli import main
from holofermi.io.compilation import use_compile_cache
use_compile_cache()
resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
jax.jit(lambda x: x + 1)(1.0)
__import__("sys").argv[1:] = ["simulate", "-o", "cut.nc"]
main()
"""
    result = run_python(script, tmp_path, JAX_COMPILATION_CACHE_DIR=str(tmp_path / "cache"))
    assert result.returncode == 1
    assert (
        result.stderr == "Error: cut.nc could not be written: File too large. "
        "Nothing was changed.\n"
    )
    assert [path.name for path in tmp_path.rglob("*")] == ["cache"]


def test_truncated_cache_entry_is_rewritten(tmp_path):
    script = """
import jax, pathlib
from holofermi.io.compilation import use_compile_cache
use_compile_cache()
jax.jit(lambda x: x + 1)(1.0)
(entry,) = pathlib.Path().iterdir()
entry.write_bytes(entry.read_bytes()[:100])
jax.jit(lambda x: x + 1)(1.0)
assert entry.stat().st_size > 100
"""
    result = run_python(script, tmp_path, JAX_COMPILATION_CACHE_DIR=str(tmp_path))
    assert (result.returncode, result.stderr) == (0, "")


def raise_directly(signal_number):
    signal.raise_signal(signal_number)


def raise_inside_import(signal_number):
    try:
        signal.raise_signal(signal_number)
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None


def raise_inside_gc_callback(signal_number):
    gc.callbacks.append(lambda *_: gc.callbacks.pop() and signal.raise_signal(signal_number))
    gc.collect(0)
    for _ in range(1000):
        time.sleep(0.01)


@posix
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "send_signal", [raise_directly, raise_inside_import, raise_inside_gc_callback]
)
def test_signal_prints_one_message_and_leaves_no_output(
    holofermi, monkeypatch, signal_number, send_signal
):
    monkeypatch.setattr("shutil.copy", lambda *_: send_signal(signal_number))
    previous_handler = signal.signal(
        signal_number, signal.default_int_handler
    )  # a background job ignores SIGINT
    result = holofermi("examples -o out")
    signal.signal(signal_number, previous_handler)
    assert (result.status, result.err.count("\n")) == (128 + signal_number, 1)
    assert not list(Path().iterdir())


def compute_green(k):
    return complex(hf.green(hf.EinsteinMaxwell(Q=1.0), hf.Fermion(0.25), 0.5, k))


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_pool_error_advises_spawn():
    compute_green(0.7)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        async_result = pool.map_async(compute_green, [0.7])
        with pytest.raises(hf.ComputationError, match="spawn"):
            async_result.get(timeout=60)


def test_process_returns_exit_status_and_flushes_output():
    def run_command(*arguments):
        command = [sys.executable, "-m", "holofermi", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    version, unknown = run_command("--version"), run_command("unknown")
    assert (version.returncode, version.stdout) == (0, f"{hf.__version__}\n")
    assert unknown.returncode == 2
    assert "No such command" in unknown.stderr
