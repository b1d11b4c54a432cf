"""Run a study, and write its table and its report."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from holofermi.io.output import remove_result, stage_directory
from holofermi.io.progress import show_progress
from holofermi.sweep import results, store
from holofermi.sweep.study import Run
from holofermi.sweep.task import Outcome


class SweepResult(NamedTuple):
    rows: list[results.Row]
    reused_count: int  # runs that were finished already
    superseded_count: int  # earlier runs that the study no longer includes


def _execute_runs(
    pending: Sequence[Run],
    output_directory: Path,
    scheduler: str | None,
    workers: int | None,
    show_progress: Callable[[str], None],
) -> None:
    from holofermi.sweep.cluster import connect_client, submit_runs

    completed_count = 0

    def report_worker_count(count: int) -> None:
        state = f"workers: {count}" if count else "waiting for a worker"
        show_progress(f"{completed_count} of {len(pending)} runs have ended; {state}")

    with connect_client(scheduler, workers, len(pending)) as client:
        for run, outcome in submit_runs(client, pending, report_worker_count):
            store.save_outcome(output_directory, run, outcome)
            completed_count += 1
            show_progress(f"{completed_count} of {len(pending)} runs have ended")


def run_sweep(
    runs: Sequence[Run],
    output_directory: Path,
    study_path: Path,
    *,
    scheduler: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    report: bool = True,
    format: str = "png",
    progress: Callable[[str], None] | bool = False,
) -> SweepResult:
    """Execute the unfinished runs, or all if `overwrite`; then write the table and the report."""
    unique_runs = {run.name: run for run in runs}
    inputs = list({study_path, *(file.path for run in runs for file in run.files)})
    store.require_inputs_outside_runs(output_directory, inputs)
    with store.lock_directory(output_directory, overwrite), show_progress(progress) as show:
        superseded = store.move_superseded_runs(output_directory, unique_runs)
        pending = [
            r
            for r in unique_runs.values()
            if overwrite or not store.is_finished(output_directory, r)
        ]
        if pending or superseded:
            remove_result(
                output_directory
            )  # so that a killed sweep leaves no table of an earlier study
        for run in pending:
            if run.input_error:
                store.save_outcome(output_directory, run, Outcome({}, run.input_error))
        if startable := [run for run in pending if not run.input_error]:
            _execute_runs(startable, output_directory, scheduler, workers, show)
        rows, study_columns = results.collect_rows(output_directory, runs)
        with stage_directory(output_directory, overwrite=True, inputs=inputs) as staged_directory:
            results.write_table(rows, ["run", *study_columns], staged_directory / "results.csv")
            if report:
                from holofermi.report.page import Page
                from holofermi.sweep.page import build_blocks

                title = f"The study {study_path.name}"
                Page(title, list(build_blocks(output_directory, rows, study_columns))).write(
                    staged_directory, format
                )
    return SweepResult(rows, len(unique_runs) - len(pending), superseded)
