"""The datasets of a saved fit: their conditions, shared parameters and joint status."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from holofermi.report.intervals import GIVEN
from holofermi.report.symbols import get_unit

# The saved form of a result.
Summary = Mapping[str, Any]
Arrays = Mapping[str, np.ndarray]
# Parameters of the measurement rather than the black hole, with their values for ideal data.
# None marks a parameter whose fixed value is a user input, and so is never reported.
NUISANCES = {
    "scale": 1,
    "offset": 0,
    "energy_resolution": 0,
    "damping": 0,
    "fermi_level": 0,
    "k_fermi": None,
    "sample_temperature": None,
}
# Format templates for the conditions that distinguish the datasets of a joint fit.
_CONDITIONS = {"state": "{}", "temperature": "T = {:g}", "mass": "m = {:g}", "charge": "q = {:g}"}
_CONDITIONS |= {"component": "component {}"}


def is_laboratory(summary: Summary) -> bool:
    return summary["qA_unit"] == "eV"


def get_datasets(summary: Summary) -> Sequence[Summary]:
    """Return the dataset entries. In format 1, the summary itself is the only entry."""
    return summary.get("datasets") or [summary]


def get_measured_indices(summary: Summary) -> list[int]:
    """Return the indices of the measured datasets, excluding given-temperature constraints."""
    kinds = (dataset.get("kind") for dataset in get_datasets(summary))
    return [index for index, kind in enumerate(kinds) if kind != "given_temperature"]


def count_black_holes(summary: Summary) -> int:
    return len({dataset.get("black_hole", 0) for dataset in get_datasets(summary)})


def format_conditions(summary: Summary, index: int) -> str:
    """Format the fixed conditions that differ between datasets, such as "T = 20 K"."""

    def get_fixed_value(dataset: Summary, name: str) -> Any:
        return dataset.get(name) if dataset["intervals"].get(name, GIVEN) == GIVEN else None

    datasets, parts = get_datasets(summary), []
    for name, template in _CONDITIONS.items():
        values = {
            get_fixed_value(datasets[other], name) for other in get_measured_indices(summary)
        } - {None}
        if len(values) > 1 and (value := get_fixed_value(datasets[index], name)) is not None:
            parts.append(
                f"{template.format(value)} {get_unit(name, is_laboratory(summary))}".strip()
            )
    return ", ".join(parts)


def format_dataset_title(summary: Summary, index: int) -> str:
    """Return the dataset's file name, with its conditions unless the name already lists them."""
    name, condition_text = (
        PurePath(get_datasets(summary)[index]["source"]).name,
        format_conditions(summary, index),
    )
    return f"{name} ({condition_text})" if condition_text and not name.endswith(")") else name


def list_black_hole_titles(summary: Summary) -> list[str]:
    """For each black hole, the conditions of its first dataset."""
    titles: dict[int, str] = {}
    for index, dataset in enumerate(get_datasets(summary)):
        titles.setdefault(
            dataset["black_hole"], format_conditions(summary, index) or dataset["source"]
        )
    return list(titles.values())


def format_dataset_count(summary: Summary) -> str:
    count = len(get_measured_indices(summary))
    return "both datasets" if count == 2 else f"all {count} datasets"


def describe_agreement(summary: Summary) -> str:
    """State whether one geometry fits all datasets of a joint fit, and list any that fail."""
    subject, datasets = (
        "model" if count_black_holes(summary) > 1 else "geometry",
        format_dataset_count(summary),
    )
    failing_titles = [
        format_dataset_title(summary, index)
        for index, dataset in enumerate(get_datasets(summary))
        if dataset["status"] != "ok"
    ]
    if not failing_titles:
        return f"One {subject} serves {datasets}."
    return f"One {subject} does not serve {datasets}: it misses {', '.join(failing_titles)}."


def list_local_parameters(summary: Summary) -> list[str]:
    """Return the names of the parameters whose values differ between a joint fit's datasets."""
    datasets = [get_datasets(summary)[index] for index in get_measured_indices(summary)]
    names = dict.fromkeys(
        name
        for dataset in datasets
        for name in dataset["intervals"]
        if _is_informative(dataset, name)
    )

    def count_variants(name: str) -> int:
        """Values that are all at a bound still differ in their limits."""
        entries = [dataset for dataset in datasets if dataset.get(name) is not None]
        limits = {str(entry["intervals"].get(name)) for entry in entries if name not in NUISANCES}
        return max(len({entry[name] for entry in entries}), len(limits))

    differing = (name for name in names if count_variants(name) > 1)
    return sorted(differing, key=lambda name: name in NUISANCES)


def _is_informative(entry: Summary, name: str) -> bool:
    """Return False for a nuisance parameter that was fixed at its ideal or user-supplied value."""
    is_fixed = name in NUISANCES and entry["intervals"][name] == GIVEN
    return not (is_fixed and NUISANCES[name] in (None, entry[name]))


def get_shared_intervals(summary: Summary) -> dict[str, Any]:
    """Return the intervals of the parameters that all datasets share."""
    local_names = list_local_parameters(summary)
    intervals = summary["intervals"].items()
    return {
        name: interval
        for name, interval in intervals
        if name not in local_names and _is_informative(summary, name)
    }
