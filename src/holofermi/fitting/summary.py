"""Build a result's summary and arrays from the output of a fitting method."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from holofermi.bulk.interior import EXTREMAL
from holofermi.fitting import derived, geometry, named
from holofermi.fitting.measurement import Measurement
from holofermi.fitting.readout import FieldEstimate
from holofermi.fitting.residuals import ResidualStatistics
from holofermi.fitting.result import FitResult, Variables, build_result
from holofermi.fitting.settings import FitSettings
from holofermi.fitting.spectra import Linewidths
from holofermi.inference.checks import Check, get_worst_outcome
from holofermi.inference.posterior import Posterior
from holofermi.inference.quantity import Quantity
from holofermi.inference.result import sanitize_summary, serialize_settings
from holofermi.spectra.data import Spectrum
from holofermi.spectra.loss import compute_misfit
from holofermi.spectra.units import Laboratory

_MAX_LISTED_OUTLIERS = 1000  # in the summary; the arrays mark them all


@dataclasses.dataclass(frozen=True, eq=False)
class FitOutput:
    """A method's output. `summary`, `variables`, `numbers` and `notes` are added to the result."""

    datasets: Sequence[Measurement]  # on meshes of full accuracy
    states: Sequence[FieldEstimate]  # one for each black hole
    checks: Sequence[Check]  # of the whole fit
    dataset_checks: Sequence[Sequence[Check]]
    residuals: Sequence[ResidualStatistics] = ()
    summary: dict[str, Any] = dataclasses.field(default_factory=dict)
    variables: Variables = dataclasses.field(default_factory=dict)
    numbers: dict[str, Quantity] = dataclasses.field(default_factory=dict)
    notes: Sequence[str] = ()

    @property
    def posterior(self) -> Posterior:
        return self.states[0].posterior


def build_readouts(
    posterior: Posterior,
    datasets: Sequence[Measurement],
    extremal: bool,
    rivals: tuple[FieldEstimate, ...] = (),
) -> list[FieldEstimate]:
    """Return each black hole's fields, with the fermion of its first dataset."""
    return [
        FieldEstimate(posterior, dataset.observable.forward, extremal, dataset.tag, rivals)
        for dataset in _select_first_datasets(datasets)
    ]


def _select_first_datasets(datasets: Sequence[Measurement]) -> list[Measurement]:
    """Return the first dataset of each black hole."""
    by_state: dict[int, Measurement] = {}
    for dataset in datasets:
        by_state.setdefault(dataset.observable.forward.state.index, dataset)
    return list(by_state.values())


def _get_laboratory(dataset: Measurement) -> Laboratory | None:
    return dataset.observable.laboratory if isinstance(dataset.observable, Linewidths) else None


def _adapt_readout(dataset: Measurement, state: FieldEstimate) -> FieldEstimate:
    """Return `state` with the fermion of `dataset`, and at its laboratory temperature."""
    forward = dataset.observable.forward
    if forward.probe == state.forward.probe and not forward.thermal:
        return state
    return dataclasses.replace(state, forward=forward, tag=dataset.tag)


def _summarise_scale(output: FitOutput, index: int) -> dict[str, Quantity]:
    """Return the overall factor of Im G. Its error includes the parameters' and the noise's."""
    dataset, posterior = output.datasets[index], output.posterior
    if not dataset.rows:
        return {"scale": Quantity.from_fixed(dataset.factor)}  # type: ignore[arg-type]
    if isinstance(dataset.observable, Linewidths) or not output.residuals:
        return {}
    residuals = output.residuals[index]
    fitted, values = residuals.dataset, posterior.values
    signal = fitted.predict_signal(values)
    jacobian = fitted.linearise_deviations(values, refit=False)[1]
    factors, shape = fitted.fit_factors(values, signal), signal * dataset.weight
    # This maps deviations to the change of the factor that fits them.
    projection = shape / (shape @ shape)
    area = np.prod([(1 + rho) / (1 - rho) for rho in dataset.noise_model.correlation])
    error = max(residuals.solution.noise[index], residuals.systematic) * np.sqrt(
        area / (shape @ shape)
    )
    change = error * np.random.default_rng(index).normal(size=len(posterior.draws))
    change -= posterior.propagate_linearly(
        {name: projection @ part for name, part in jacobian.items()}
    )
    return {"scale": posterior.compute_interval(factors[0], factors[0] + change)}


def _summarise_nuisances(output: FitOutput, index: int) -> dict[str, Quantity]:
    dataset, posterior = output.datasets[index], output.posterior
    offset = {"offset": posterior.summarise_block(dataset.offset_block)}
    return (
        _summarise_scale(output, index)
        | offset
        | dataset.observable.summarise_parameters(posterior)
    )


def _summarise_residuals(output: FitOutput, index: int) -> dict[str, Any]:
    """Return the loss, χ², noise and outliers of dataset number `index`."""
    dataset, values = output.datasets[index], output.posterior.values
    points, outliers = dataset.observable.points, np.flatnonzero(~dataset.noise_model.inliers)
    entry: dict[str, Any] = {"loss": None, "mre": None, "chi2": None}
    if min(dataset.value.min(), (model := dataset.predict_data(values)).min()) > 0:
        frequency, k, *_ = *points.values(), np.zeros(len(model))
        spectrum = Spectrum(frequency, k, dataset.value, laboratory="energy" in points)
        entry |= compute_misfit(spectrum, np.log(model))._asdict()
    if output.residuals:
        residuals = output.residuals[index]
        entry |= {"chi2": None if dataset.sigma is None else residuals.chi2}
        entry |= {"noise": residuals.scatter, "misfit": residuals.misfit}
        entry |= {"correlation": list(dataset.noise_model.correlation) or [0.0, 0.0]}
    listed = [{n: float(x[i]) for n, x in points.items()} for i in outliers[:_MAX_LISTED_OUTLIERS]]
    return entry | {"points": len(model), "outlier_count": len(outliers), "outliers": listed}


def _combine_entries(entries: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Sum the counts of `entries`, take the largest misfit, and average the rest over points."""
    combined = {
        name: sum(entry.get(name, 0) for entry in entries)
        for name in ("points", "missing", "unused", "outlier_count")
    }
    for name in ("loss", "mre", "chi2", "noise", "misfit"):
        if name in entries[0]:
            values = [entry[name] for entry in entries]
            sizes = [entry["points"] for entry in entries]
            mean = None if None in values else float(np.average(values, weights=sizes))
            combined[name] = (
                max(values) if name == "misfit" else values[0] if len(values) == 1 else mean
            )
    outliers = [point for entry in entries for point in entry["outliers"]]
    return combined | {"outliers": outliers[:_MAX_LISTED_OUTLIERS]}


def _build_point_variables(output: FitOutput) -> Variables:
    """Return the arrays over all points. Each further kind of data has its name as a prefix."""
    columns: dict[tuple[str, str], list[np.ndarray]] = {}
    first = output.datasets[0].observable.name
    for index, dataset in enumerate(output.datasets):
        name, model = dataset.observable.name, dataset.predict_data(output.posterior.values)
        arrays = dataset.observable.points | {"model": model, "dataset": np.full(len(model), index)}
        arrays["outlier"] = (~dataset.noise_model.inliers).astype(np.int8)
        if dataset.sigma is None:
            arrays["residual"] = dataset.value / model - 1
        else:
            arrays["residual"] = (dataset.value - model) / dataset.sigma
        if any(
            other.sigma is not None for other in output.datasets if other.observable.name == name
        ):
            arrays["sigma"] = (
                np.full(len(model), np.nan) if dataset.sigma is None else dataset.sigma
            )
        prefix = "" if name == first else f"{name}_"
        for key, values in (
            {prefix + k: v for k, v in arrays.items()} | {name: dataset.value}
        ).items():
            columns.setdefault((key, f"{prefix}point"), []).append(values)
    return {key: ((dim,), np.concatenate(parts)) for (key, dim), parts in columns.items()}


def _build_throat_variables(readout: FieldEstimate) -> Variables:
    momenta = np.linspace(0, readout.forward.state.window.k, geometry.CURVE_POINT_COUNT)
    squared = derived.summarise_throat_exponent(readout, momenta)
    names = ("throat_k", "nu_squared", "nu_squared_lo", "nu_squared_hi")
    pairs = zip(names, (momenta, *squared), strict=True)
    return {name: (("throat_k",), values) for name, values in pairs}


def _build_state_variables(output: FitOutput) -> Variables:
    """Return the fields and series of every black hole, along the dimension "state"."""
    units = (
        geometry.get_potential_unit(_get_laboratory(dataset))
        for dataset in _select_first_datasets(output.datasets)
    )
    per_state = [
        geometry.build_field_variables(state, unit) | geometry.build_series_variables(state, 0)
        for state, unit in zip(output.states, units, strict=True)
    ]
    return geometry.stack_variables("state", per_state)


def summarise_fit(output: FitOutput, settings: FitSettings) -> FitResult:
    """Return the result of a fit."""
    if settings.resistivity is not None or settings.entropy is not None:
        from holofermi.fitting.state_tables import add_range_checks

        output = add_range_checks(output)
    datasets, first, joint = output.datasets, output.states[0], len(output.datasets) > 1
    observable, extra_numbers = datasets[0].observable, _summarise_nuisances(output, 0)
    laboratory = _get_laboratory(datasets[0])
    if isinstance(observable, Linewidths):
        extra_numbers |= derived.summarise_effective_exponent(first, observable)
    if first.interior is EXTREMAL:
        extra_numbers |= derived.summarise_fermi_surface(first)
    geometry_summary, variables = geometry.summarise_geometry(
        first, laboratory, extra_numbers | output.numbers
    )

    entries, checks = [], []
    states = {state.forward.state.index: state for state in output.states}
    for index, (dataset, dataset_checks) in enumerate(
        zip(datasets, output.dataset_checks, strict=True)
    ):
        forward, source = dataset.observable.forward, dataset.metadata.get("source", "the data")
        numbers = _summarise_nuisances(output, index) if index else dict(extra_numbers)
        readout = _adapt_readout(dataset, states[forward.state.index])
        if len(states) > 1:
            numbers |= geometry.summarise_state(readout, _get_laboratory(dataset))
        numbers["mass"] = readout.summarise_coupling("mass")
        if "fermion.charge" in forward.fermion_space:
            numbers["charge"] = readout.summarise_coupling("charge")
        entry = {"source": source, "kind": dataset.observable.name, **dataset.metadata}
        entry |= {"black_hole": forward.state.index, "status": get_worst_outcome(dataset_checks)}
        entries.append(entry | _summarise_residuals(output, index) | geometry.as_summary(numbers))
        for check in dataset_checks:
            message = f"{source}: {check.message}" if joint and check.message else check.message
            checks.append(dataclasses.asdict(check) | {"message": message, "dataset": index})
    checks += [dataclasses.asdict(check) | {"dataset": None} for check in output.checks]
    summary = {
        "status": get_worst_outcome(itertools.chain(output.checks, *output.dataset_checks)),
        "reasons": list(dict.fromkeys(check["message"] for check in checks if check["message"])),
        **geometry_summary,
        **_combine_entries([entry for entry in entries if entry["kind"] == observable.name]),
        "method": settings.method,
        "seed": settings.seed,
        "source": ", ".join(dict.fromkeys(entry["source"] for entry in entries)),
        "notes": [*(note for entry in entries for note in entry.pop("notes", ())), *output.notes],
        **output.summary,
        "datasets": entries,
        "checks": checks,
    }
    variables |= _build_point_variables(output) | output.variables
    variables |= _build_throat_variables(first) if first.interior is EXTREMAL else {}
    variables |= _build_state_variables(output) if len(states) > 1 else {}
    if first.forward.state.family.learns_action:
        from holofermi.fitting.action import summarise_action

        summary, action_variables = summarise_action(summary, output)
        variables |= action_variables
    elif named.get_closed_form(first):
        summary, closed_form_variables = named.summarise_closed_form(summary, output)
        variables |= closed_form_variables
    return build_result(sanitize_summary(summary), serialize_settings(settings), variables)
