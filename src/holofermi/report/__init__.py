"""Plots and HTML reports, from plain result data."""
