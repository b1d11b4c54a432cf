"""Spectrum data and files, units, and the power-law liquid."""
