"""G of the Einstein-Maxwell black hole from Eq. 33 by DOP853, sharing no code with the package."""

import numpy as np
from scipy.integrate import solve_ivp


def compute_riccati_green(T, omega, k, mass=0.0, charge=1.0, dipole=0.0):
    """For |m(0)| ≤ 1/4, along s = ln((1 - z)/z); at T > 0, for |ω| of a few thousand T at most."""
    Q = np.sqrt(3 - 4 * np.pi * T)
    evaluate_mass = mass if callable(mass) else lambda z: mass

    def compute_rates(s):
        x, z = 1 / (1 + np.exp(-s)), 1 / (1 + np.exp(s))
        slope = x * (1 + 2 * z + 3 * z**2) + 4 * np.pi * T * z**3
        root = np.sqrt(x / slope)
        return (
            z * (omega + charge * Q * x) / slope,
            z * (k - dipole * z * Q) * root,
            evaluate_mass(z) * root,
        )

    # At T = 0 the contour is shifted, so that the out-going wave decays for any initial value.
    contour_shift = -1j * np.sign(np.real(omega)) if T == 0 else 0j
    start, xi = -60.0, 1j
    if T == 0 and omega:
        start = np.log(abs(omega) / 200)
    elif T == 0:
        W, K, M = compute_rates(start := -250.0)
        if W**2 > K**2 + M**2:
            xi = M / (W - K) + 1j * np.sqrt(W**2 - K**2 - M**2) / abs(W - K)

    def compute_derivative(s, scaled):
        """Return the derivative of z^(-2m) ξ."""
        W, K, M = compute_rates(s + contour_shift)
        power = (1 + np.exp(s + contour_shift)) ** (2 * evaluate_mass(0.0))
        drift = M - evaluate_mass(0.0) / (1 + np.exp(-s - contour_shift))
        return (W + K) * power - 2 * drift * scaled + (W - K) * scaled**2 / power

    solution = solve_ivp(
        compute_derivative, (start, 60.0), [xi + 0j], "DOP853", rtol=3e-13, atol=1e-14
    )
    return solution.y[0, -1]
