"""The interface that the Fermi-surface search needs from an interior at T = 0."""

import abc
from typing import NamedTuple

import numpy as np

from holofermi.dirac.probe import DiracProbe
from holofermi.errors import InputError
from holofermi.radial.mesh import Mesh


class MomentumRange(NamedTuple):
    """The momenta k = start + span u^power for 0 < u < 1, on which G(ω = 0) is analytic in u."""

    start: float
    span: float
    power: int = 1

    def __call__(self, u: np.ndarray) -> np.ndarray:
        return self.start + self.span * u**self.power


class StaticSolution(NamedTuple):
    """The solution at ω = 0 and one k, at a depth where it is a pure exponential in s."""

    s: float
    angle: float  # (y₊, z₋) ∝ (sin angle, cos angle)
    growth: float  # d ln|ψ|/ds
    nu: float  # Σ ∝ ω^2ν; infinite if Σ vanishes faster than any power


class GroundStateProbe(DiracProbe):
    """A fermion at T = 0, where G(ω = 0) is real outside a range of k, the oscillatory region."""

    @abc.abstractmethod
    def find_branches(self, low: float, high: float) -> list[MomentumRange]:
        """Return the subranges of `low` < k < `high` on which G(ω = 0) is real."""

    @abc.abstractmethod
    def estimate_log_growth(self, mesh: Mesh, k: np.ndarray) -> np.ndarray:
        """Return an estimate of ln|S| at ω = 0 that is analytic in k on each branch."""

    @abc.abstractmethod
    def compute_bound_state_start(self, k: float) -> StaticSolution:
        """Return the initial condition in the interior for the bound state at `k`."""

    def find_oscillatory_range(self, sample_index: int) -> tuple[float, float]:
        """Return the ends of the k range in which W² > K² + M² at ω = 0, at one radial sample.

        If that range is empty, both ends are the momentum at which K = 0.
        """
        profile = self.profile
        W = (profile.potential[sample_index] - profile.potential[0]) * profile.lapse[sample_index]
        half_width = np.sqrt(max(W**2 - profile.mass[sample_index] ** 2, 0.0))
        left, right = (
            np.array([-half_width, half_width]) - profile.dipole[sample_index]
        ) / profile.momentum[sample_index]
        return float(left), float(right)

    def check_points(self, omega: np.ndarray, k: np.ndarray, with_response: bool) -> None:
        if (gauge := self.profile.potential[0]) and (omega + gauge == 0).any():
            raise InputError(
                "At T = 0, ω + qA(1) = 0 needs the gauge A(1) = 0. Subtract A(1) from A."
            )
        super().check_points(omega, k, with_response)
