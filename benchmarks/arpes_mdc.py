"""The MDC step beside a loop of scipy.optimize.curve_fit over the same curves, both warm.

python benchmarks/arpes_mdc.py [graphene_152.ibw]
"""

import sys
import time
import timeit

import numpy as np
from scipy.optimize import curve_fit

import holofermi as hf
from holofermi.arpes.analysis.mdc import fit_mdcs
from holofermi.arpes.calibration.cut import calibrate_cut


def curve(k, k_peak, half_width, height, offset, slope):
    return height / (1 + ((k - k_peak) / half_width) ** 2) + offset + slope * k


def loop(band):
    widths = []
    for k, row in zip(band.k(), band.intensity, strict=True):
        above = np.mean(row > (row.max() + row.min()) / 2)
        start = k[row.argmax()], above * np.ptp(k) / 2, np.ptp(row), row.min(), 0.0
        widths.append(2 * abs(curve_fit(curve, k, row, start)[0][1]))
    return np.array(widths)


def mdc_speed(graphene=None, timer=time.perf_counter):
    """On the simulated cut, or on the graphene cut of the xARPES examples if its path is given."""
    if graphene:
        band = calibrate_cut(
            hf.read_cut(graphene), 50, k_range=(0.10, 0.55), normal_emission=2.28
        ).band
    else:
        band = calibrate_cut(hf.as_cut(hf.simulate_cut()), 8).band
    ours, theirs = (
        min(timeit.repeat(lambda f=f: f(band), timer=timer, number=1, repeat=15))
        for f in (fit_mdcs, loop)
    )
    return {
        "curves": band.energy.size,
        "points": band.slit.size,
        "seconds": ours,
        "curve_fit_seconds": theirs,
        "ratio": theirs / ours,
        "width_difference": float(np.abs(fit_mdcs(band).fwhm / loop(band) - 1).max()),
    }


if __name__ == "__main__":
    print(mdc_speed(*sys.argv[1:2]))
