"""The fits for the tables and figures, cached so that items can share them."""

import dataclasses
import functools
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from holofermi.bulk.base import Bulk, Fields
from holofermi.bulk.frames import constant_h_frame, temperature_frame
from holofermi.dirac.green import spectral
from holofermi.fitting.bayesian import fit_bayesian
from holofermi.fitting.fit import fit_spectra
from holofermi.fitting.readout import Z
from holofermi.fitting.result import FitResult
from holofermi.fitting.settings import FitSettings
from holofermi.inference.descent import ProgressCallback
from holofermi.models.networks import NeuralGeometry
from holofermi.paper.ansatz import FixedTemperature
from holofermi.paper.cases import Case, SpectralFunction
from holofermi.paper.method import fit_networks
from holofermi.paper.settings import ReproduceSettings
from holofermi.precision import with_double_precision
from holofermi.spectra.units import CANONICAL_T_H

FIELDS = ("f", "h", "qA")


class _MeanBackground(Bulk):
    """The average of AdS2 geometries at each z, with qA averaged in eV (Section 5.3)."""

    members: tuple[Bulk, ...]
    boundary: str = eqx.field(static=True, default="ads2")

    def fields(self, x: Array, z: Array) -> Fields:
        member_fields = [member.fields(x, z) for member in self.members]
        f, h, A = (jnp.stack([fields[i] for fields in member_fields], axis=-1) for i in range(3))
        T_H = jnp.array([member.temperature for member in self.members])
        return Fields(f.mean(-1), h.mean(-1), (A / T_H).mean(-1) * T_H.mean())


@dataclasses.dataclass(frozen=True, eq=False)
class CaseFit:
    """A case with its fit."""

    case: Case
    result: FitResult

    @property
    def misfit(self) -> dict[str, float]:
        """The loss and the MRE of the spectrum; for the paper's solver, with its cutoffs."""
        prefix = "training_" * (self.result.summary.get("solver") == "tsit5")
        return {name: self.result.summary[prefix + name] for name in ("loss", "mre")}

    @functools.cached_property
    @with_double_precision
    def representative(self) -> Bulk:
        """The AdS2 geometry that figures show: for the paper's method, the candidates' mean."""
        if self.result.method != "paper":
            return self.result.background
        family = NeuralGeometry("ads2", 0.0, T_H=self.case.T_H)
        weights = self.result["theta_draws"][:, : self.result.blocks["weights"]]
        return _MeanBackground(
            tuple(
                family.build_background({"weights": member_weights}) for member_weights in weights
            )
        )

    @functools.cached_property
    def constant_h(self) -> Bulk:
        return constant_h_frame(self.representative)

    @property
    def canonical(self) -> Bulk:
        """The geometry in the frame with h constant and 2πT_H = 1."""
        return temperature_frame(self.constant_h, CANONICAL_T_H)

    def tabulate_fields(self, bulk: Bulk, charge: float = 1.0) -> dict[str, np.ndarray]:
        """Evaluate f, h and qA on `Z`, with qA in the unit of the spectrum's frequency."""
        qA = charge * self.case.compute_potential_unit(bulk) * bulk.A(Z)
        return {"f": bulk.f(Z), "h": bulk.h(Z), "qA": qA}

    @property
    def true_fields(self) -> dict[str, np.ndarray]:
        assert self.case.truth is not None
        return self.tabulate_fields(self.case.truth, self.case.fermion.charge)


@dataclasses.dataclass(eq=False)
class Study:
    settings: ReproduceSettings
    progress: ProgressCallback
    fits: dict[str, CaseFit] = dataclasses.field(default_factory=dict)

    @property
    def spectral(self) -> SpectralFunction:
        """The solver that generates the data. With Tsit5 it has cutoffs, as in the paper."""
        if self.settings.solver != "tsit5":
            return spectral
        from holofermi.dirac.tsit5 import cutoff_spectral

        return cutoff_spectral

    def fit_case(self, case: Case, force_default_method: bool = False) -> CaseFit:
        """Fit `case` by the method in `settings`, unless `force_default_method` is set."""
        settings, is_paper_method = (
            self.settings,
            self.settings.method == "paper" and not force_default_method,
        )
        name = case.name + "-paper" * is_paper_method
        if name in self.fits:
            return self.fits[name]
        options: dict[str, Any] = {"mass": case.fermion.mass, "seed": settings.seed, "ideal": True}
        if case.laboratory:
            options |= dataclasses.asdict(case.laboratory)
        if is_paper_method:
            options |= {"method": "paper", "solver": settings.solver}
            options |= {"protocol": settings.protocol, "T_H": case.T_H}
        elif case.T_H:
            options["model"] = FixedTemperature(T_H=case.T_H, name="eq-110")
        result = fit_spectra(
            case.compute_target_spectrum(self.spectral).assign_attrs(source=case.name),
            FitSettings("ads2" if case.laboratory else "ads4", **options),
            lambda line: self.progress(f"{case.name}: {line}"),
            fit_networks if is_paper_method else fit_bayesian,
        )
        self.fits[name] = CaseFit(case, result)
        if result.summary.get("interrupted"):
            raise KeyboardInterrupt
        return self.fits[name]
