"""The cost of a warm call and of a whole command, and tables of them in baseline passes."""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
import timeit
from typing import NamedTuple

import numpy as np

# A child inherits its parent's peak memory, so a small process starts the one that is measured.
_LAUNCHER = """
import json, os, subprocess, sys, time
start = time.perf_counter()
quiet = subprocess.DEVNULL
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=quiet, stderr=quiet).pid, 0)
gigabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
seconds = time.perf_counter() - start
print(json.dumps([seconds, gigabytes, os.waitstatus_to_exitcode(status)]))
"""
HOLOFERMI = [sys.executable, "-m", "holofermi"]


class ProcessCost(NamedTuple):
    seconds: float
    gigabytes: float
    status: int


def time_call(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_warm_call(call, repeat_count=30):
    """Return the median time of `call` in seconds, after one warm-up call."""
    call()
    return sorted(timeit.repeat(call, number=1, repeat=repeat_count))[repeat_count // 2]


def measure_process(program, directory, cache):
    """Run `program` in `directory`, with `cache` as its compile cache, and return its cost."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
    launcher = [sys.executable, "-c", _LAUNCHER, *map(str, program)]
    return ProcessCost(
        *json.loads(subprocess.check_output(launcher, cwd=directory, env=environment))
    )


def print_row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


class BenchmarkRunner:
    """Prints Markdown rows: the median and the worst time of several inputs, with their passes."""

    def __init__(self, directory, pass_seconds):
        self.directory, self.pass_seconds, self._file_indices = (
            directory,
            pass_seconds,
            itertools.count(),
        )

    def generate_file_name(self, suffix=""):
        return f"file{next(self._file_indices)}{suffix}"

    def format_duration(self, seconds):
        duration = f"{seconds:.3g} s" if seconds > 0.2 else f"{1e3 * seconds:.3g} ms"
        return f"{duration} ({seconds / self.pass_seconds:.3g})"

    def format_median_and_max(self, seconds):
        return self.format_duration(np.median(seconds)), self.format_duration(max(seconds))

    def print_call_header(self):
        print_header("Python, warm", "Inputs", "Median (passes)", "Worst (passes)")

    def time_calls(self, name, calls, repeat_count=0):
        """Print a row for `calls`, each timed `repeat_count` times.

        If that is 0, each runs once. To exclude compilation, the first is then timed again, and
        so is the slowest, until the slowest has run twice.
        """
        if repeat_count:
            seconds = [time_warm_call(call, repeat_count) for call in calls]
        else:
            seconds, retimed = [time_call(call) for call in calls], set()
            while (index := int(np.argmax(seconds)) if retimed else 0) not in retimed:
                seconds[index] = time_call(calls[index])
                retimed.add(index)
        print_row(name, str(len(calls)), *self.format_median_and_max(seconds))

    def print_command_header(self):
        warm_cache = ("Warm: median (passes)", "Warm: worst (passes)")
        print_header("Whole process", "Inputs", "Empty cache: worst (passes)", *warm_cache, "GB")

    def run_command(self, line, cache=None, program=HOLOFERMI):
        """Run `line` with the compile cache `cache`, by default the one shared by warm runs."""
        arguments = line.format(out=self.generate_file_name()).split()
        return measure_process(
            program + arguments, self.directory, cache or self.directory / "shared-cache"
        )

    def time_commands(self, name, lines, cold_count=1, warm=True, status=0, program=HOLOFERMI):
        """Print a row for the command `lines`.

        The first `cold_count` lines each run with an empty compile cache, which is then merged into
        the shared cache. All lines then run with that, so most warm runs have new inputs.
        """
        cold_costs = []
        for line in lines[:cold_count]:
            (cache := self.directory / self.generate_file_name()).mkdir()
            cold_costs.append(self.run_command(line, cache, program))
            shutil.copytree(cache, self.directory / "shared-cache", dirs_exist_ok=True)
        warm_costs = [self.run_command(line, program=program) for line in lines if warm]
        if failures := sum(cost.status != status for cost in cold_costs + warm_costs):
            name += f" (**{failures} runs failed**)"
        max_cold_time = (
            self.format_duration(max(cost.seconds for cost in cold_costs)) if cold_costs else ""
        )
        times = (
            self.format_median_and_max([cost.seconds for cost in warm_costs]) if warm else ("", "")
        )
        memory = max(cost.gigabytes for cost in cold_costs + warm_costs)
        print_row(name, str(len(lines)), max_cold_time, *times, f"{memory:.2f}")
