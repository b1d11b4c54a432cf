"""An analysis as a list of named stages, and the log that a result keeps of them."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from holofermi.inference.descent import ProgressCallback

type StageLog = list[dict[str, Any]]


@dataclass(frozen=True)
class Stage[State]:
    """One step of an analysis. `run` returns its argument itself if the step does not apply.

    `name` is saved in results, and `message`, if any, is shown as progress.
    """

    name: str
    run: Callable[[State], State]
    message: str = ""


def run_stages[State](
    state: State,
    stages: Iterable[Stage[State]],
    progress: ProgressCallback,
    describe: Callable[[State], Mapping[str, Any]] = lambda state: {},
) -> tuple[State, StageLog]:
    """Return the state after all `stages`, and a log entry for each stage that changed it.

    An entry has the stage's `name` and `seconds`, and what `describe` says of the new state.
    """
    log: StageLog = []
    for stage in stages:
        if stage.message:
            progress(stage.message)
        start_time, previous_state = time.perf_counter(), state
        if (state := stage.run(state)) is not previous_state:
            seconds = round(time.perf_counter() - start_time, 3)
            log.append({"name": stage.name, "seconds": seconds, **describe(state)})
    return state, log
