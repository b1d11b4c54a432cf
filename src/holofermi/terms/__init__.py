"""A causal self-energy Σ = Σ' - iΣ'', as a sum of terms. Energies are in eV.

An argument that is left out is fitted under its default prior, a number is fixed, and an
`hf.Parameter` states a prior:

    terms.Impurity() + terms.Eliashberg() + terms.PowerLaw(beta=3.5)

Each term gives its Σ''. Σ' is the Kramers-Kronig transform, with Σ'' constant beyond a cutoff.
"""

from holofermi.terms.base import SelfEnergy, Term
from holofermi.terms.custom import Custom
from holofermi.terms.laws import BlackHole, PowerLaw
from holofermi.terms.learned import LearnedGeometry
from holofermi.terms.scatterers import Einstein, Eliashberg, Impurity

__all__ = [
    "BlackHole",
    "Custom",
    "Einstein",
    "Eliashberg",
    "Impurity",
    "LearnedGeometry",
    "PowerLaw",
    "SelfEnergy",
    "Term",
]
