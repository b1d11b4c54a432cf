"""Im G and laboratory linewidths as observables, with broadening and calibration errors."""

import dataclasses
import functools
import math
from typing import Any, ClassVar, Self

import numpy as np

from holofermi.fitting.broadening import Damping, Stencil
from holofermi.fitting.observable import Observable
from holofermi.inference.dataset import Jacobian, transform_jacobian
from holofermi.inference.posterior import Posterior
from holofermi.inference.prior import Prior, make_gaussian_prior, make_zero_prior
from holofermi.inference.quantity import Quantity
from holofermi.inference.space import ParameterSpace, Values
from holofermi.spectra.units import CANONICAL_T_H, FWHM, Laboratory

# An axis with more distinct values than this is scattered, and its rounding is treated as noise.
_MAX_ROUNDED_VALUES = 200
# A stated resolution may be far wider than a fitted one, so its stencil has more points.
_STATED_STENCIL_RADIUS = 4
COMMON_TEMPERATURE_BLOCK = "data.log_common_temperature"


def compute_log_temperature_ratio(values: Values, tag: str) -> Any:
    """Return ln of the fitted over the stated temperature of the dataset `tag`; 0 in bulk units."""
    return values.get(f"data.log_temperature{tag}", 0.0) + values.get(COMMON_TEMPERATURE_BLOCK, 0.0)


@dataclasses.dataclass(frozen=True, eq=False)
class Spectral(Observable):
    """Im G(ω, k), broadened in ω, at coordinates that may have been rounded.

    `broadening` is the prior of a Gaussian's variance, and `damping` that of the η of ω + iη.
    `rounding` holds, for an axis, its distinct values and the standard deviation of each. `tag` is
    the suffix that distinguishes this dataset's blocks. `log_k_scale` is the prior of ln of a
    factor on the bulk's k, which in AdS2 gives this dataset its own exponent.
    """

    tag: str = ""
    broadening: Prior = dataclasses.field(default_factory=make_zero_prior)
    rounding: tuple[tuple[np.ndarray, np.ndarray] | None, ...] = (None, None)
    damping: Prior = dataclasses.field(default_factory=make_zero_prior)
    log_k_scale: Prior | None = None
    _damping_term: Damping | None = None

    name = "spectral"
    peaked = True
    # The number of points on either side in the stencil of a fitted broadening.
    stencil_radius: ClassVar[int] = 1

    @staticmethod
    def compute_rounding(
        axis: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the entry of `rounding` for `axis`, from the `steps` of the last digits."""
        distinct, first = np.unique(axis, return_index=True)
        if not steps.any() or len(distinct) > _MAX_ROUNDED_VALUES:
            return None
        return distinct, steps[first] / math.sqrt(12)

    def _get_block_name(self, name: str) -> str:
        return f"data.{name}{self.tag}"

    @functools.cached_property
    def _nuisances(self) -> dict[str, Prior]:
        blocks = {
            self._get_block_name("broadening"): self.broadening,
            self._get_block_name("damping"): self.damping,
        }
        if self.log_k_scale:
            blocks[self._get_block_name("log_k_scale")] = self.log_k_scale
        for axis, rounded in zip(self.points, self.rounding, strict=True):
            if rounded:
                blocks[self._get_block_name(f"{axis}_rounding")] = make_gaussian_prior(
                    0.0, rounded[1]
                )
        return blocks

    @functools.cached_property
    def space(self) -> ParameterSpace:
        return self.forward.space | self._nuisances

    @functools.cached_property
    def _stencil(self) -> Stencil | None:
        variance = float(self.broadening.mean[0] + self.broadening.base_widths[0])
        if not variance:
            return None
        frequency, k = self.points.values()
        radius = self.stencil_radius if self.broadening.free.any() else _STATED_STENCIL_RADIUS
        return Stencil.from_points(frequency, k, math.sqrt(variance), radius)

    @functools.cached_property
    def _levels(self) -> list[np.ndarray | None]:
        """For each rounded axis, the index of each node among its distinct values."""
        origin = self._stencil.origin if self._stencil else slice(None)
        pairs = zip(self.points.values(), self.rounding, strict=True)
        return [rounded and np.searchsorted(rounded[0], x)[origin] for x, rounded in pairs]

    def _compute_nodes(self, values: Values) -> list[np.ndarray]:
        """Return the frequencies and momenta at which Im G is needed, in the units of the data."""
        nodes = list(self.points.values())
        if stencil := self._stencil:
            nodes = [nodes[0][stencil.origin] + stencil.shift, nodes[1][stencil.origin]]
        return [
            x if level is None else x + values[self._get_block_name(f"{axis}_rounding")][level]
            for x, axis, level in zip(nodes, self.points, self._levels, strict=True)
        ]

    def to_bulk(self, values: Values, frequency: Any, k: Any) -> tuple[Any, Any]:
        return frequency, k

    def _compute_k_scale(self, values: Values) -> float:
        return np.exp(values[self._get_block_name("log_k_scale")]) if self.log_k_scale else 1.0

    def _compute_bulk_nodes(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        omega, k = self.to_bulk(values, *self._compute_nodes(values))
        return omega, self._compute_k_scale(values) * k

    def _to_data_slopes(
        self, values: Values, omega: np.ndarray, by_omega: np.ndarray, by_k: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Jacobian]:
        """Convert ∂/∂ω and ∂/∂k to derivatives by the data's axes, and by E_F, T and k_F."""
        return by_omega, by_k, {}

    def with_mesh(self, values: Values, tolerance: float, check: bool = True) -> Self:
        points = self._compute_bulk_nodes(values)
        return self._replace_cached(
            forward=self.forward.with_mesh(values, *points, tolerance, check)
        )

    def _replace_cached(self, **fields: Any) -> Self:
        """Return a copy with other `fields` and the same points, whose cached values it shares."""
        copy = dataclasses.replace(self, **fields)
        vars(copy).update(_stencil=self._stencil, _levels=self._levels, space=self.space)
        return copy

    def update_fixed_terms(self, values: Values) -> Self:
        """Recompute the source and the response that the damping term extrapolates.

        There is no damping in AdS2 or for m ≥ 1/2, where Im G at complex ω depends on counterterms.
        """
        if not self.damping.free.any() or self.forward.compute_couplings(values)[0]["mass"] >= 0.5:
            return self if self._damping_term is None else self._replace_cached(_damping_term=None)
        omega, k = (x[: len(self.points["k"])] for x in self._compute_nodes(values))
        damping_term = Damping(*self.forward.linearise_amplitudes(values, omega, k))
        return self._replace_cached(_damping_term=damping_term)

    def _compute_damping_term(self, values: Values) -> tuple[Any, Any]:
        return (
            self._damping_term.compute_change(values[self._get_block_name("damping")])
            if self._damping_term
            else (0.0, None)
        )

    def select_points(self, indices: np.ndarray) -> Self:
        return dataclasses.replace(super().select_points(indices), _damping_term=None)

    def _broaden(self, values: Values, at_nodes: np.ndarray) -> np.ndarray:
        if not self._stencil:
            return at_nodes
        return self._stencil.apply(values[self._get_block_name("broadening")], at_nodes)

    def predict(self, values: Values) -> np.ndarray:
        log = self.forward.compute_log_spectral(values, *self._compute_bulk_nodes(values))
        return self._broaden(values, np.exp(log)) + self._compute_damping_term(values)[0]

    def linearise(self, values: Values) -> tuple[np.ndarray, Jacobian]:
        omega, k = self._compute_bulk_nodes(values)
        log, jacobian, by_omega, by_k = self.forward.linearise(values, omega, k)
        if self.log_k_scale:
            jacobian[self._get_block_name("log_k_scale")] = k * by_k
            by_k = self._compute_k_scale(values) * by_k
        *by_axes, calibration = self._to_data_slopes(values, omega, by_omega, by_k)
        jacobian |= calibration
        for axis, level, slope in zip(self.points, self._levels, by_axes, strict=True):
            if level is not None:
                count = len(values[block := self._get_block_name(f"{axis}_rounding")])
                jacobian[block] = slope[:, None] * (level[:, None] == np.arange(count))
        spectral = np.exp(log)
        if self._stencil:
            variance = values[block := self._get_block_name("broadening")]
            jacobian = transform_jacobian(
                jacobian, self._stencil.build_matrix(variance, spectral).dot
            )
            jacobian[block] = self._stencil.compute_slope(variance, spectral)
        else:
            jacobian = transform_jacobian(
                jacobian, lambda J: np.multiply(J, spectral[:, None], out=J)
            )
        damping_change, slope = self._compute_damping_term(values)
        jacobian |= {} if slope is None else {self._get_block_name("damping"): slope}
        return self._broaden(values, spectral) + damping_change, jacobian

    def drop_nuisances(self) -> Self:
        return dataclasses.replace(
            self,
            broadening=make_zero_prior(),
            rounding=(None, None),
            damping=make_zero_prior(),
            _damping_term=None,
        )

    def summarise_parameters(self, posterior: Posterior) -> dict[str, Quantity]:
        variance = posterior.summarise_block(self._get_block_name("broadening"))
        numbers = {
            "energy_resolution": variance.transform(lambda v: FWHM * np.sqrt(np.maximum(v, 0)))
        }
        return numbers | (
            {"damping": posterior.summarise_block(self._get_block_name("damping"))}
            if self._damping_term
            else {}
        )


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Linewidths(Spectral):
    """Im G at the energies and momenta of an experiment (Eqs. 53-59), in units of 2πT_H.

    The `_error` fields are the standard deviations of the stated E_F, k_F and T, in eV, 1/Å and K.
    All datasets of a fit share one k_F, and a factor on T whose ln has `common_temperature_error`.
    """

    laboratory: Laboratory
    fermi_level_error: float = 0.0
    k_fermi_error: float = 0.0
    temperature_error: float = 0.0
    common_temperature_error: float = 0.0

    name = "linewidth"
    peaked = False
    # The best geometry has at most this misfit to a power-law liquid, and false minima have more.
    max_search_misfit = 3e-2
    # The kernel extends across ω = 0, where Im G has a cusp.
    stencil_radius = 2

    @functools.cached_property
    def space(self) -> ParameterSpace:
        log_error = self.temperature_error / self.laboratory.temperature
        space = (self.forward.space | self._nuisances) | {
            self._get_block_name("fermi_level"): make_gaussian_prior(0.0, self.fermi_level_error),
            self._get_block_name("log_temperature"): make_gaussian_prior(0.0, log_error),
            "data.k_fermi": make_gaussian_prior(self.laboratory.k_fermi, self.k_fermi_error),
        }
        common = make_gaussian_prior(0.0, self.common_temperature_error)
        return space | ({COMMON_TEMPERATURE_BLOCK: common} if common.free.any() else {})

    def _compute_energy_unit(self, values: Values) -> float:
        temperature_ratio = np.exp(compute_log_temperature_ratio(values, self.tag))
        return self.laboratory.energy_unit(CANONICAL_T_H) * temperature_ratio

    def to_bulk(self, values: Values, frequency: Any, k: Any) -> tuple[Any, Any]:
        energy = frequency - values[self._get_block_name("fermi_level")]
        return -energy / self._compute_energy_unit(values), 2 * values["data.k_fermi"] - k

    def _to_data_slopes(
        self, values: Values, omega: np.ndarray, by_omega: np.ndarray, by_k: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, Jacobian]:
        by_energy = -by_omega / self._compute_energy_unit(values)
        calibration = {
            self._get_block_name("fermi_level"): -by_energy,
            self._get_block_name("log_temperature"): -omega * by_omega,
            "data.k_fermi": 2 * by_k,
        }
        if self.common_temperature_error:
            calibration[COMMON_TEMPERATURE_BLOCK] = -omega * by_omega
        return by_energy, -by_k, calibration

    def summarise_parameters(self, posterior: Posterior) -> dict[str, Quantity]:
        kelvin = self.laboratory.temperature
        log_ratio = posterior.summarise_block(self._get_block_name("log_temperature"))
        if self.common_temperature_error:
            log_ratio = posterior.compute_interval(
                compute_log_temperature_ratio(posterior.values, self.tag),
                compute_log_temperature_ratio(posterior.block_draws, self.tag),
            )
        return super().summarise_parameters(posterior) | {
            "fermi_level": posterior.summarise_block(self._get_block_name("fermi_level")),
            "k_fermi": posterior.summarise_block("data.k_fermi"),
            "sample_temperature": log_ratio.transform(lambda log: kelvin * np.exp(log)),
        }
