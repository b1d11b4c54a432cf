"""The geometry of a fitted `LearnedGeometry` term, as the result that `holofermi fit` gives."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from holofermi.fitting.derived import find_measured_ranges
from holofermi.fitting.geometry import summarise_geometry
from holofermi.fitting.readout import FieldEstimate
from holofermi.fitting.result import FitResult
from holofermi.inference.descent import Solution
from holofermi.inference.posterior import Posterior
from holofermi.inference.space import ParameterSpace
from holofermi.spectra.units import Laboratory
from holofermi.terms.green_table import GreenTable


def build_learned_result(
    table: GreenTable,
    keys: Mapping[str, str],
    solution: Solution,
    posterior: Posterior,
    temperature: float,
    reasons: list[str],
    settings: dict[str, Any],
    extra_summary: Mapping[str, Any],
) -> FitResult:
    """Return the geometry, with the status `ok` only if there are no `reasons`.

    `keys` maps the term's parameters to the blocks of `posterior`. qA is in eV at `temperature`.
    """
    names = {key: name for name, key in keys.items()}
    space = ParameterSpace({names.get(key, key): prior for key, prior in posterior.space.items()})
    fields = FieldEstimate(replace(posterior, space=space), table.forward)
    geometry, variables = summarise_geometry(fields, Laboratory(temperature, table.k_fermi))
    summary = {
        "status": "strained" if reasons else "ok",
        "reasons": reasons,
        "loss": None,
        "mre": None,
        **geometry,
        "measured_z": find_measured_ranges(fields, solution),
        **extra_summary,
    }
    return FitResult(summary, settings, variables)
