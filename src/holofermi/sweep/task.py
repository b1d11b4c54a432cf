"""Execute one run on a worker. Its input and output files are transferred as bytes."""

import json
import tempfile
import threading
import traceback
from pathlib import Path
from typing import Any, NamedTuple

from holofermi.errors import ComputationError, InputError
from holofermi.io.output import MANIFEST
from holofermi.sweep.study import SETTINGS, list_file_options

# Matplotlib's state and BLAS's thread limits are global to the process.
_RUN_LOCK = threading.Lock()


class Outcome(NamedTuple):
    files: dict[str, bytes]
    error: str | None = None
    # Whether a retry would give the same outcome. A crash may depend on the machine.
    final: bool = True


def _run(
    command: str, files: list[Path], output_directory: Path, options: dict[str, Any]
) -> dict[str, Any]:
    from holofermi.io.compilation import use_compile_cache

    use_compile_cache()
    if command == "fit":
        from holofermi.dispatch import run_fit

        return run_fit(files, output_directory, SETTINGS[command](**options))
    from holofermi.arpes.run import run_arpes

    return run_arpes(files, output_directory, SETTINGS[command](**options))


def execute_run(
    command: str, inputs: list[str], options: dict[str, Any], contents: dict[str, bytes]
) -> Outcome:
    """Run a command. `contents` holds each file that it needs, under the user's name for it."""
    import dask

    with _RUN_LOCK, tempfile.TemporaryDirectory(prefix="holofermi-") as scratch:
        output_directory = Path(scratch, "out")
        local_paths = {
            name: Path(scratch, str(i), Path(name).name) for i, name in enumerate(contents)
        }

        def restore_paths(value: Any) -> Any:
            text = json.dumps(value)
            for name, path in local_paths.items():
                text = text.replace(json.dumps(str(path))[1:-1], json.dumps(name)[1:-1])
            return json.loads(text)

        try:
            for name, path in local_paths.items():
                path.parent.mkdir()
                path.write_bytes(contents[name])
            file_arguments = {
                key: local_paths[options[key]]
                for key in list_file_options(command)
                if key in options
            }
            # Inside a worker, xarray would ask the cluster's scheduler for a lock on each file that
            # it writes. A run shares no file, so it uses the synchronous scheduler.
            with dask.config.set(scheduler="synchronous"):
                summary = _run(
                    command,
                    [local_paths[name] for name in inputs],
                    output_directory,
                    options | file_arguments,
                )
        except (InputError, ComputationError) as error:
            return Outcome({}, restore_paths(str(error)))
        except OSError as error:
            return Outcome({}, f"The worker could not write or read a file: {error}", final=False)
        except Exception as error:
            files = {"traceback.txt": traceback.format_exc().encode()}
            return Outcome(files, f"The run crashed: {error!r}", final=False)
        files = {
            path.relative_to(output_directory).as_posix(): path.read_bytes()
            for path in output_directory.rglob("*")
            if path.is_file() and path.name != MANIFEST
        }
    summary = restore_paths(summary)
    files["summary.json"] = (json.dumps(summary, indent=2) + "\n").encode()
    return Outcome(files, " ".join(summary["reasons"]) if summary["status"] == "failed" else None)
