"""Readers of ARPES files and arrays."""
