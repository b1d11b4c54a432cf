"""The paper's trainable background: three small perceptrons (Section 5.1)."""

import math
from typing import Any, ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from holofermi.bulk.base import Bulk, Fields
from holofermi.bulk.parameters import require
from holofermi.inference.prior import make_gaussian_prior
from holofermi.inference.space import ParameterSpace, Values
from holofermi.models.family import Family, Window

Network = tuple[tuple[Array, Array], ...]

WIDTH = 10
# A network's vector holds each layer's weights, with a row for each input, and then its biases.
_LAYERS = ((1, WIDTH), (WIDTH, WIDTH), (WIDTH, 1))
LAYER_SIZES = [(inputs + 1) * outputs for inputs, outputs in _LAYERS]
NETWORK_SIZE = sum(LAYER_SIZES)
_FAN_IN = np.repeat([inputs for inputs, _ in _LAYERS], LAYER_SIZES)
# The prior's width for each layer, which lets a network change by about 1 within a tenth of z. The
# widths are fixed, since maximising the evidence would shrink them to the saddle point where all
# weights vanish.
_PRIOR_WIDTHS = np.repeat([4.0, 1.0, 0.5], LAYER_SIZES)


def draw_initial_weights(rng: np.random.Generator) -> Float[np.ndarray, "3 size"]:
    """Weights and biases drawn uniformly within ±1/√(fan-in)."""
    return rng.uniform(-1, 1, (3, NETWORK_SIZE)) / np.sqrt(_FAN_IN)


def _split_layers(weights: Float[Array, " size"]) -> Network:
    layers, start = [], 0
    for inputs, outputs in _LAYERS:
        middle, stop = start + inputs * outputs, start + (inputs + 1) * outputs
        layers.append((weights[start:middle].reshape(inputs, outputs), weights[middle:stop]))
        start = stop
    return tuple(layers)


def _evaluate_perceptron(network: Network, z: Array) -> Array:
    """1 → 10 → 10 → 1 units, with tanh after the first two layers."""
    (w1, b1), (w2, b2), (w3, b3) = network
    hidden = jnp.tanh(jnp.tanh(z[..., None] * w1[0] + b1) @ w2 + b2)
    return hidden @ w3[:, 0] + b3[0]


class NeuralBackground(Bulk):
    """A background whose fields are the paper's three neural networks (Eqs. 31-32).

        f = (1 - z) exp(z n_f),    h = exp(n_h),    A = (1 - z) n_a²

    Each network has 1 → 10 → 10 → 1 units. A includes the fermion's charge, so use the background
    with a fermion of charge 1. The fields are in bulk units.

    Args:
        weights: The parameters of n_f, n_h and n_a, of shape (3, 141). Each row holds, layer by
            layer, the weights (a row for each input) and then the biases.
        boundary: The boundary's name, such as "ads4" or "ads2".
        signed: If true, A = (1 - z) n_a, which can be negative.
        T_H: If specified, f = (1 - z)[1 - z + 4π T_H z + z (1 - z) n_f] (Eq. 110), which has this
            Hawking temperature and is not guaranteed to be positive.

    Example:
        >>> import numpy as np
        >>> import holofermi as hf
        >>> print(hf.NeuralBackground(np.zeros((3, 141)), "ads4").f(0.25))
        0.75
    """

    networks: tuple[Network, ...]
    boundary: str = eqx.field(static=True)
    signed: bool = eqx.field(static=True)
    T_H: Any

    def __init__(self, weights: Any, boundary: str, signed: bool = False, T_H: Any = None) -> None:
        require(
            np.shape(weights) == (3, NETWORK_SIZE),
            f"The weights have shape {np.shape(weights)}, but they must be (3, {NETWORK_SIZE}).",
        )
        self.networks = tuple(_split_layers(weights[i]) for i in range(3))
        self.boundary, self.signed, self.T_H = boundary, signed, T_H

    def fields(self, x: Array, z: Array) -> Fields:
        n_f, n_h, n_a = (_evaluate_perceptron(network, z) for network in self.networks)
        if self.T_H is None:
            f = x * jnp.exp(n_f * z)
        else:
            f = x * (x + 4 * math.pi * self.T_H * z + z * x * n_f)
        return Fields(f=f, h=jnp.exp(n_h), A=x * (n_a if self.signed else n_a**2))


class NeuralGeometry(Family):
    """The family of `NeuralBackground`s, as a `model` for `fit` with either method.

    Args:
        boundary: The boundary's name, such as "ads4" or "ads2".
        mass: The fermion mass. `fit` sets it from its own `mass` argument.
        signed: If true, qA may be negative, unlike in Eq. 32.
        T_H: If specified, the fixed Hawking temperature of Eq. 110, in bulk units.
        name: The model's name in results.

    Example:
        >>> import holofermi as hf
        >>> model = hf.NeuralGeometry("ads4", signed=True)  # for hf.fit(..., model=model)
        >>> model.name
        'mlp'
    """

    boundary: str = eqx.field(static=True)
    mass: float | None = None
    signed: bool = eqx.field(static=True, default=False)
    T_H: float | None = None
    name: str = eqx.field(static=True, default="mlp")
    # Networks never reach round-off: below this misfit they only drift along redundant weights.
    misfit_floor: ClassVar[float] = 3e-5
    free_form: ClassVar[bool] = True

    @property
    def frame(self) -> str:
        """The gauge. At zero mass z is arbitrary (Appendix C), so the scatter is partly gauge."""
        return super().frame + (", z otherwise arbitrary" if self.mass == 0 else "")

    def build_space(self, window: Window) -> ParameterSpace:
        return ParameterSpace({"weights": make_gaussian_prior(0.0, np.tile(_PRIOR_WIDTHS, 3))})

    def build_background(self, values: Values) -> Bulk:
        weights = values["weights"].reshape(3, NETWORK_SIZE)
        return NeuralBackground(weights, self.boundary, self.signed, self.T_H)

    def draw_starts(self, window: Window, rng: np.random.Generator, count: int) -> list[Values]:
        return [{"weights": draw_initial_weights(rng).ravel()} for _ in range(count)]
