"""The minimum loss on a power-law liquid, with ν or qA fixed.

The default fit trades some loss for smoothness. Here the prior is fixed and wide, and only keeps
the geometry within the solver's range.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from holofermi.bulk.base import Bulk
from holofermi.dirac.green import spectral
from holofermi.fitting.datasets import build_problem
from holofermi.fitting.measurement import Measurement
from holofermi.fitting.settings import FitSettings
from holofermi.inference.dataset import FixedNoiseDataset
from holofermi.inference.descent import descend
from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.models.free import FreeGeometry
from holofermi.paper.cases import Case
from holofermi.spectra.data import as_spectrum
from holofermi.spectra.liquid import REFERENCE_ENERGY, SAMPLES
from holofermi.spectra.loss import compute_misfit
from holofermi.spectra.units import CANONICAL_T_H

# The prior's width is 1 for the first term of each field, and decays by this factor per term.
_PRIOR_DECAY = 0.85
_MAX_STEPS = 40  # of the descent
_MESH_TOLERANCE = 1e-6  # the solver's relative accuracy during the descent


class LossMinimum(NamedTuple):
    loss: float
    background: Bulk  # with h constant and 2πT_H = 1


class _RemeshedDataset(FixedNoiseDataset):
    """Relative residuals of χ, whose squares are Eq. 47 to second order, remeshed at each step."""

    dataset: Measurement

    def adapt(self, values: Values, noise: float) -> _RemeshedDataset:
        return _RemeshedDataset(self.dataset.with_mesh(values, _MESH_TOLERANCE), self.level)


def minimise_loss(
    case: Case,
    noise_level: float,
    nu: float | None = None,
    neutral: bool = False,
    stretch: float = 1.0,
) -> LossMinimum:
    """Minimise the loss from Eq. 60, with ν at k_F fixed at `nu`, and qA at zero if `neutral`.

    `noise_level` is the assumed relative noise, which weights the data against the prior. A
    `stretch` above 1 shortens by that factor the scale on which the fields can vary near the
    boundary.
    """
    assert case.laboratory and case.sample
    spectrum = as_spectrum(case.compute_target_spectrum(spectral))
    family = FreeGeometry("ads2", 0.0, T_H=CANONICAL_T_H, stretch=np.full(3, stretch))
    settings = FitSettings("ads2", model=family, ideal=True, **dataclasses.asdict(case.laboratory))
    (dataset,) = build_problem([spectrum], settings).datasets
    assert dataset.rows
    dataset = dataset.replace(
        factor=dataset.rows.with_anchors(abs(spectrum.frequency - REFERENCE_ENERGY))
    )
    start = dataset.space.means
    start["h"] = start["h"].copy()
    start["h"][0] = 2 * math.log(case.laboratory.k_fermi / (nu or SAMPLES[case.sample].alpha))
    space: ParameterSpace = dataset.space | {
        name: make_gaussian_prior(
            start[name],
            free * dataset.space[name].free * _PRIOR_DECAY ** np.arange(len(start[name])),
        )
        for name, free in (("f", True), ("h", nu is None), ("qA", not neutral))
    }
    with threadpool_limits(1, "blas"):
        values = descend(
            [_RemeshedDataset(dataset, noise_level)], space=space, max_steps=_MAX_STEPS
        ).values
    bulk, fermion = dataset.observable.forward.build_system(values)
    points = case.laboratory.to_bulk(spectrum.frequency, spectrum.k, CANONICAL_T_H)
    return LossMinimum(
        compute_misfit(spectrum, np.log(spectral(bulk, fermion, *points))).loss, bulk
    )
