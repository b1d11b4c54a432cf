"""xARPES 1.0.2 on one of its two cuts, for `arpes_peer.py`, which runs this in xARPES's own Python.

    python benchmarks/arpes_xarpes.py graphene|verification cut.npz

The steps are the edge, the MDCs and one Bayesian loop. The starting values are those that xARPES's
authors publish with their examples, which are already its optimum.
"""

import contextlib
import io
import json
import sys
import time

import matplotlib as mpl
import numpy as np

mpl.use("Agg")
import xarpes

QUIET = {"show": False, "fig_close": True}
SHARED = ("impurity_magnitude", "lambda_el", "fermi_wavevector", "h_n")


def graphene(arrays):
    image = xarpes.BandMap.from_np_arrays(
        **arrays, energy_resolution=0.01, angle_resolution=0.1, temperature=50
    )
    image.shift_angles(-2.28)
    edge = {"angle_min": -10, "angle_max": 10, "ekin_min": 31.96, "ekin_max": 32.08} | QUIET
    image.correct_fermi_edge(32, 1e2, 1e3, true_angle=0.0, **edge)
    image.fit_fermi_edge(32, 1e5, 1.5e6, **edge)
    mdcs = xarpes.MDCs(*image.mdc_set(-11.5, 11.5, energy_range=[-0.246, 0.01]))
    peaks = [
        xarpes.SpectralLinear(height, angle, 0.015, side, "1")
        for side, height, angle in (("left", 1500, -6.9), ("right", 1300, 7.1))
    ]

    def matrix_element(angle):
        k_squared = image.hnuminPhi * np.sin(np.radians(angle)) ** 2 / xarpes.PREF
        return 1 - 0.13 / np.sqrt(0.13**2 + k_squared)

    guess = xarpes.CreateDistributions([xarpes.Linear(-100, 3000), *peaks])
    mdcs.fit_selection(guess, matrix_element=matrix_element, matrix_args={}, **QUIET)
    band = {"fermi_velocity": 2.8590436, "fermi_wavevector": 0.358010499}
    return xarpes.SelfEnergy(*mdcs.expose_parameters("right_1", **band)).bayesian_loop(
        **band,
        **{"omega_min": 0.5, "omega_max": 250, "omega_num": 250, "omega_I": 50, "omega_M": 200},
        **{"W": 1500, "h_n": 0.0802309738, "impurity_magnitude": 120.902261, "lambda_el": 0},
        **{"converge_iters": 10, "scale_kF": 0.1, "scale_hn": 10.0},
        vary=(*SHARED, "fermi_velocity"),
    )


def verification(arrays):
    image = xarpes.BandMap.from_np_arrays(
        **arrays, energy_resolution=0.0025, angle_resolution=0.1, temperature=10
    )
    edge = {"angle_min": -6, "angle_max": 10, "ekin_min": 29.99, "ekin_max": 30.02}
    image.fit_fermi_edge(30, 1e4, 3e4, **edge, **QUIET)
    mdcs = xarpes.MDCs(*image.mdc_set(2, 10, energy_range=[-0.08, 0.0001]))
    peak = xarpes.SpectralQuadratic(0.25, 5.1, 0.0005, "right", "1", center_wavevector=0.1)
    mdcs.fit_selection(xarpes.CreateDistributions([xarpes.Constant(40), peak]), **QUIET)
    band = {"bare_mass": 1.597636665, "fermi_wavevector": 0.2499774217}
    sigma = xarpes.SelfEnergy(*mdcs.expose_parameters("right_1", side="right", **band))
    return sigma.bayesian_loop(
        **band,
        **{"omega_min": 1.0, "omega_max": 80, "omega_num": 250, "omega_I": 20, "omega_M": 60},
        **{"aval_min": 3.0, "aval_max": 11.0, "h_n": 0.081811739},
        **{"impurity_magnitude": 10.0379498, "lambda_el": 0.1054932517},
        **{"scale_mb": 0.01, "scale_imp": 0.1, "scale_kF": 0.001},
        **{"scale_lambda_el": 0.1, "scale_hn": 0.1},
        vary=(*SHARED, "bare_mass"),
    )


if __name__ == "__main__":
    analyse = {"graphene": graphene, "verification": verification}[sys.argv[1]]
    for _ in ("cold", "warm"):
        arrays, start = dict(np.load(sys.argv[2])), time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            a2F, _, omega, _, _, parameters = analyse(arrays)
        seconds = time.process_time() - start
    summit = (a2F[1:-1] > np.maximum(a2F[:-2], a2F[2:])) & (a2F[1:-1] > 0.3 * a2F.max())
    found = {
        "cpu_seconds": seconds,
        "lambda_phonon": 2 * np.trapezoid(a2F / omega, omega),
        "phonon_peaks": (omega[1:-1][summit] / 1000).round(4).tolist(),
    }
    print(json.dumps(found | parameters))
