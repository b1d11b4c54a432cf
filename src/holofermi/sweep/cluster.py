"""Submit runs to Dask workers, which need no access to the client's file system."""

import hashlib
import logging
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from typing import Any

import dask
import distributed
from distributed.system import MEMORY_LIMIT

from holofermi.errors import ComputationError, InputError
from holofermi.io.version import VERSION
from holofermi.sweep.study import Run
from holofermi.sweep.task import Outcome

# The scheduler keeps the inputs of all submitted runs in memory, so these limit what is in flight.
_MAX_PENDING_RUNS = 1000
_MAX_PENDING_BYTES = 2**30
# The memory that a local worker may need.
_WORKER_BYTES = 1.5 * 2**30
# The timeout for connecting to a scheduler, in seconds.
_CONNECT_TIMEOUT = 10
# A terminal sends Ctrl-C to local workers too. They ignore it, and the client closes them.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
_SCHEDULER_LOST_MESSAGE = (
    "The scheduler was lost. Finished runs are saved, and the same command resumes."
)


@contextmanager
def connect_client(
    scheduler: str | None, workers: int | None, run_count: int
) -> Iterator[distributed.Client]:
    """Yield a client of the scheduler at the address `scheduler`, or of a new local cluster."""
    # It would log a lost scheduler with tracebacks; `submit_runs` raises one error instead.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    if scheduler is not None:
        try:
            client = distributed.Client(scheduler, timeout=_CONNECT_TIMEOUT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
        with client:
            yield client
        return
    default_worker_count = min(dask.system.CPU_COUNT, max(int(MEMORY_LIMIT / _WORKER_BYTES), 1))
    with ExitStack() as stack:
        # The workers' files go here, so that they are removed even if a worker is killed.
        scratch = stack.enter_context(
            TemporaryDirectory("", "holofermi-", ignore_cleanup_errors=True)
        )
        with _block_sigint():
            cluster = distributed.LocalCluster(
                n_workers=min(workers or default_worker_count, run_count),
                threads_per_worker=1,
                memory_limit=0,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                silence_logs=logging.CRITICAL,
                local_directory=scratch,
                env={"TMPDIR": scratch},
                preload=[_IGNORE_CTRL_C],
            )
            stack.enter_context(cluster)
        yield stack.enter_context(distributed.Client(cluster, set_as_default=False))


@contextmanager
def _block_sigint() -> Iterator[None]:
    """Block SIGINT until the block ends. Processes that start within it inherit the mask."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # it would unblock SIGINT when it starts
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _read_input_files(run: Run) -> dict[str, bytes] | None:
    """Read the run's input files. Return None if one has changed since the study was read."""
    try:
        contents = {file.declared_path: file.path.read_bytes() for file in run.files}
    except OSError:
        return None
    digest_matches = (
        hashlib.sha256(contents[file.declared_path]).hexdigest() == file.digest
        for file in run.files
    )
    return contents if all(digest_matches) else None


def _build_task() -> Callable[..., Outcome | str]:
    """Build the worker's function. On a version mismatch it returns the worker's version."""
    client_version = VERSION

    # A nested function is pickled by value, so a worker of any version can run it.
    def execute_task(*arguments: Any) -> Any:
        import holofermi

        if holofermi.__version__ != client_version:
            return holofermi.__version__
        from holofermi.sweep.task import execute_run

        return execute_run(*arguments)

    return execute_task


def _get_outcome(future: distributed.Future) -> Outcome:
    try:
        result = future.result()
    except CancelledError:
        raise ComputationError(_SCHEDULER_LOST_MESSAGE) from None
    except distributed.KilledWorker:
        return Outcome({}, "Every worker that tried it died, perhaps for lack of memory.", False)
    except Exception as error:
        return Outcome({}, f"A worker could not run it: {error!r}", False)
    if isinstance(result, str):
        raise InputError(
            f"A worker has holofermi {result}, and this is {VERSION}. A study never mixes "
            "versions: install the same one on every machine."
        )
    return result


def submit_runs(
    client: distributed.Client, runs: Iterable[Run], report_worker_count: Callable[[int], None]
) -> Iterator[tuple[Run, Outcome]]:
    """Submit `runs`, and yield each as it completes. Report the worker count once a second."""
    queued, completed = deque(runs), SimpleQueue[distributed.Future]()
    running: dict[distributed.Future, tuple[Run, int]] = {}
    while queued or running:
        if client.status != "running":
            raise ComputationError(_SCHEDULER_LOST_MESSAGE)
        pending_bytes = sum(size for _, size in running.values())
        while queued and len(running) < _MAX_PENDING_RUNS and pending_bytes < _MAX_PENDING_BYTES:
            run = queued.popleft()
            if (contents := _read_input_files(run)) is None:
                yield run, Outcome({}, f"{run.input} changed while the study ran.", False)
                continue
            with dask.config.set(
                {"distributed.admin.large-graph-warning-threshold": _MAX_PENDING_BYTES}
            ):
                future = client.submit(
                    _build_task(), run.command, run.inputs, run.options, contents, pure=False
                )
            future.add_done_callback(completed.put)
            size = sum(map(len, contents.values()))
            running[future], pending_bytes = (run, size), pending_bytes + size
        try:
            future = completed.get(timeout=1.0)
        except Empty:
            try:
                report_worker_count(len(client.nthreads()))
            except OSError, AttributeError:  # the client drops its scheduler as it closes
                raise ComputationError(_SCHEDULER_LOST_MESSAGE) from None
        else:
            yield running.pop(future)[0], _get_outcome(future)
            future.release()
