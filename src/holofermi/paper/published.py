"""The paper's published values. An MRE is a fraction; NaN marks a value that it omits."""

import math

import pandas as pd

TABLE_1 = pd.DataFrame(
    [
        ("einstein-maxwell", 1.0, 2e-10, 9e-4, 1e-4, 1e-3),
        ("einstein-maxwell", 1.5, 3e-10, 2e-3, 4e-4, 5e-4),
        ("gubser-rocha", 1.0, 4e-10, 4e-4, 2e-4, 1e-3),
        ("gubser-rocha", 3.0, 8e-11, 7e-4, 3e-4, 4e-3),
    ],
    columns=["model", "Q", "loss", "f_mre", "h_mre", "qA_mre"],
).set_index(["model", "Q"])

TABLE_2 = pd.DataFrame(
    [
        ("UD32K", 8, 2e-8, 2e-4, 3e-5, 0.01),
        ("UD32K", 20, 6e-7, 1e-3, 9e-4, 0.05),
        ("UD32K", 60, 4e-6, 3e-3, 7e-3, 0.15),
        ("UD32K", 100, 3e-5, 7e-3, 8e-3, 0.15),
        ("OD23K", 8, 9e-8, 5e-4, 8e-5, 0.02),
        ("OD15K", 8, 2e-7, 6e-4, 2e-4, 0.03),
        ("OD3K", 8, 3e-7, 8e-4, 4e-4, 0.04),
        ("OD0K", 8, 4e-7, 8e-4, 5e-4, 0.04),
    ],
    columns=["sample", "T", "loss", "mre", "gr_loss", "gr_mre"],
).set_index(["sample", "T"])

TABLE_3 = pd.DataFrame(
    [
        ("UD32K", 3e-8, 3e-4),
        ("OD23K", 1e-7, 5e-4),
        ("OD15K", 2e-7, 6e-4),
        ("OD3K", 3e-7, 9e-4),
        ("OD0K", 5e-7, 1e-3),
    ],
    columns=["sample", "loss", "mre"],
).set_index("sample")

TABLE_4 = pd.DataFrame(
    [
        (0.0, 4e-10, 2e-3, 3e-4, math.nan),
        (0.01, 1e-9, 7e-3, 9e-4, 3e-3),
        (0.1, 1e-9, 2e-2, 5e-3, 1e-2),
    ],
    columns=["mu0", "loss", "f_mre", "h0_mre", "qA_mre"],
).set_index("mu0")

# Appendix E. From 0.2 to 2 the paper gives only this upper bound on the loss.
SCAN = pd.DataFrame(
    [(0.2, 1e-7), (0.5, 1e-7), (1.0, 1e-7), (2.0, 1e-7), (10.0, 2e-6)],
    columns=["two_pi_T_H", "loss"],
).set_index("two_pi_T_H")

# Section 6.3, item 4: UD32K's ω-odd fraction at k = 0, by temperature.
ODD_FRACTION = pd.Series({8: 0.001, 100: 0.521})
