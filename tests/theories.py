"""A family of theories that share one compiled program. Its defaults are Gubser and Rocha's."""

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

import holofermi as hf


def _evaluate_potential(curvature, cubic, quartic, phi):
    polynomial = (curvature / 2 - 1) * phi**2 + cubic * phi**3 + quartic * phi**4
    return 6 * jnp.cosh(phi / 3**0.5) + polynomial


def _evaluate_coupling(slope, bend, phi):
    return jnp.exp(slope * phi + bend * phi**2)


def build_theory(curvature=2.0, cubic=0.0, quartic=0.0, slope=3**-0.5, bend=0.0, Y=(0.0, 0.0)):
    """`slope` and `bend` are the coefficients of φ and φ² in ln Z, and `Y` holds those of ln Y."""
    return hf.Action(
        Partial(_evaluate_potential, curvature, cubic, quartic),
        Partial(_evaluate_coupling, slope, bend),
        Partial(_evaluate_coupling, *Y),
    )


def build_gubser_rocha_black_hole(Q):
    T = 3 * np.sqrt(1 + Q) / (4 * np.pi)
    return build_theory().black_hole(phi_H=3**0.5 / 2 * np.log1p(Q), rho=np.sqrt(3 * Q), T=T)
