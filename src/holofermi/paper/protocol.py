"""The hyperparameters of the paper's training protocol (Section 5.3)."""

import dataclasses
import math
from numbers import Integral, Real

from holofermi.entry_points import as_entry_point, convert_scalar_fields
from holofermi.errors import InputError


def _require_count(name: str, value: int, minimum: int) -> None:
    if not isinstance(value, Integral) or value < minimum:
        raise InputError(f"{name} is {value!r}, but it must be a whole number, {minimum} or more.")


@dataclasses.dataclass(frozen=True)
class AdamStage:
    """One stage of a `Protocol`: train every candidate with Adam, then keep the best.

    Args:
        learning_rate: Adam's learning rate, positive.
        batch_size: The number of data points in a minibatch.
        epochs: The number of passes over the data.
        survivors: The number of candidates with the lowest loss that are kept.

    Example:
        >>> import holofermi as hf
        >>> stage = hf.AdamStage(learning_rate=1e-3, batch_size=64, epochs=50, survivors=3)
        >>> hf.Protocol(seeding=stage).seeding.epochs
        50
    """

    learning_rate: float
    batch_size: int
    epochs: int
    survivors: int

    def __post_init__(self) -> None:
        convert_scalar_fields(self)
        if not 0 < self.learning_rate < math.inf:
            raise InputError(f"learning_rate is {self.learning_rate}, but it must be positive.")
        for name, minimum in (("batch_size", 1), ("epochs", 0), ("survivors", 1)):
            _require_count(name, getattr(self, name), minimum)


@dataclasses.dataclass(frozen=True)
class Protocol:
    """The training schedule for `fit(..., method="paper", protocol=)` (Section 5.3).

    The defaults are the paper's values.

    Args:
        seeds: The number of random initial networks.
        seeding: The first Adam stage.
        variants: The number of perturbed copies of each survivor of `seeding`.
        noise: Each weight of a copy is multiplied by 1 + `noise` × a standard normal.
        fine_tuning: The second Adam stage.
        deepening: The third Adam stage.
        bfgs_steps: The maximum number of BFGS steps in the last stage.
        bfgs_tolerance: The relative and absolute tolerance of BFGS.

    Example:
        >>> import holofermi as hf
        >>> protocol = hf.Protocol(seeds=20, bfgs_steps=500)
        >>> protocol.seeding.epochs
        500
    """

    seeds: int = 10
    seeding: AdamStage = AdamStage(1e-3, 64, 500, survivors=5)
    variants: int = 3
    noise: float = 0.1
    fine_tuning: AdamStage = AdamStage(1e-4, 128, 100, survivors=10)
    deepening: AdamStage = AdamStage(1e-5, 256, 400, survivors=5)
    bfgs_steps: int = 2000
    bfgs_tolerance: float = 1e-9

    def __post_init__(self) -> None:
        convert_scalar_fields(self)
        for name, minimum in (("seeds", 1), ("variants", 0), ("bfgs_steps", 0)):
            _require_count(name, getattr(self, name), minimum)
        for name in ("noise", "bfgs_tolerance"):
            if not 0 <= getattr(self, name) < math.inf:
                raise InputError(f"{name} is {getattr(self, name)}, but it must not be negative.")

    @as_entry_point
    def shortened(self, fraction: float) -> Protocol:
        """Scale the length of every stage, keeping the candidate counts.

        Args:
            fraction: The positive factor on the epochs and the BFGS steps, which are rounded up.

        Returns:
            A new protocol.

        Example:
            >>> import holofermi as hf
            >>> hf.Protocol().shortened(0.05).bfgs_steps
            100
        """
        if not isinstance(fraction, Real) or not 0 < fraction < math.inf:
            raise InputError(
                f"`protocol` is {fraction!r}, but it must be a fraction above 0 of the paper's "
                "epochs and steps."
            )

        def shorten_stage(stage: AdamStage) -> AdamStage:
            return dataclasses.replace(stage, epochs=math.ceil(fraction * stage.epochs))

        return dataclasses.replace(
            self,
            seeding=shorten_stage(self.seeding),
            fine_tuning=shorten_stage(self.fine_tuning),
            deepening=shorten_stage(self.deepening),
            bfgs_steps=math.ceil(fraction * self.bfgs_steps),
        )


def as_protocol(protocol: Protocol | float) -> Protocol:
    """Return `protocol`; for a number, the default protocol shortened to that fraction."""
    return protocol if isinstance(protocol, Protocol) else Protocol().shortened(protocol)
