"""Simulated cuts and temperature series, for planning a measurement and for testing the analysis.

Nothing here is shared with the line shape of the fit, so that each is a check on the other.
"""

from holofermi.arpes.simulation.cuts import simulate_cut
from holofermi.arpes.simulation.instrument import Instrument, measure_cut
from holofermi.arpes.simulation.metal import Metal, Phonon

__all__ = ["Instrument", "Metal", "Phonon", "measure_cut", "simulate_cut"]
