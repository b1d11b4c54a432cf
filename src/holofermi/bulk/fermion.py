"""The probe fermion."""

from typing import Any

import equinox as eqx

from holofermi.bulk.parameters import PAULI_REMOVED_MESSAGE, validate_real
from holofermi.errors import InputError


class Fermion(eqx.Module):
    """A probe Dirac field (Eq. 2), which couples to the background through charge × A_t.

    Args:
        mass: The signed mass m in units of the inverse AdS radius, or a `jax.numpy` function of z.
            At an AdS boundary the operator dimension is d/2 + m, with m > -1/2.
        charge: The charge q.
        dipole: The coupling p to the field strength, or a `jax.numpy` function of z. It has the
            published sign: k/√(fh) becomes k/√(fh) + p z A_t'/√f, so that a large positive p opens
            a Mott gap.

    Example:
        >>> import holofermi as hf
        >>> fermion = hf.Fermion(mass=0.25, charge=1.5)
        >>> fermion.mass, fermion.charge
        (0.25, 1.5)
    """

    mass: Any
    charge: Any
    dipole: Any

    def __init__(
        self,
        mass: Any = 0.0,
        charge: Any = 1.0,
        *extra_args: Any,
        dipole: Any = None,
        **extra_kwargs: Any,
    ) -> None:
        # `pauli` has the opposite sign to `dipole`, so reject it, as a keyword or positionally.
        if extra_args or "pauli" in extra_kwargs:
            raise InputError(PAULI_REMOVED_MESSAGE)
        if extra_kwargs:
            raise TypeError(
                f"Fermion got an unexpected keyword argument {next(iter(extra_kwargs))!r}"
            )
        self.mass = mass if callable(mass) else validate_real("mass", mass)
        self.charge = validate_real("charge", charge)
        self.dipole = (
            dipole if dipole is None or callable(dipole) else validate_real("dipole", dipole)
        )

    @property
    def running_couplings(self) -> list[Any]:
        """The couplings that are functions of z."""
        return [coupling for coupling in (self.mass, self.dipole) if callable(coupling)]
